//! Refusals that the lack of a network, or of the full tier, explains.

use super::FULL_TIER;
use super::words::{MAX_WORDS, quoted, words};
use crate::clues::{Clue, Symptom};
use crate::running::Run;
use ctxbox_policy::Refusal;
use ctxbox_sandbox::Tier;

pub(super) fn network_refusal(run: &Run, clue: &Clue) -> Option<Refusal> {
    if clue.symptom == Symptom::NotCached {
        let reason = "is the sandbox's own and starts empty; to fill it, add the registry to network.allow and install once online";
        return Some(Refusal::new("the package cache", reason));
    }
    let host = host_in(&clue.line, true).or_else(|| host_in(&run.code, false)).or_else(|| host_in(&clue.above, false));
    if run.sandbox.setup.tier == Tier::Landlock {
        let (subject, lacks) = match clue.symptom {
            Symptom::Lacks(what) => ("the command".into(), what),
            _ => (host.unwrap_or("a socket".into()), "sockets, not even on loopback, so network.allow cannot apply"),
        };
        return Some(Refusal::new(subject, format!("was refused: the landlock tier has no {lacks}; {FULL_TIER}")));
    }
    if clue.symptom == Symptom::Unreachable {
        // Where some hosts are allowed, the proxy has named those that were not.
        let is_listed = host
            .as_ref()
            .map_or(!run.policy.network.is_empty(), |host| run.policy.network.rule_for(host, None).is_some());
        let subject = host.unwrap_or("the network".into());
        return (!is_listed)
            .then(|| Refusal::new(subject, "is out of reach; to allow a host, add it to network.allow"));
    }
    // The sandbox has its own loopback. That is the cause only if something listens on the host's.
    let listening = ctxbox_egress::listening();
    let texts = [&*clue.line, run.code, &*clue.above];
    let numbers = texts.iter().flat_map(|text| text.split(|letter: char| !letter.is_ascii_digit()).take(MAX_WORDS));
    let port = numbers
        .filter_map(|number| number.parse().ok())
        .find(|port| listening.iter().any(|server| server.port() == *port))?;
    let is_listed = run.policy.network.rule_for("127.0.0.1", Some(port)).is_some();
    let reason = "is on the host, and the sandbox has a loopback of its own; to reach it, add it to network.allow";
    (clue.symptom == Symptom::ConnectionRefused && !is_listed)
        .then(|| Refusal::new(format!("127.0.0.1:{port}"), reason))
}

/// A URL's host. In an error message, or failing that in quotes, any word that is spelt like a host will do.
pub(super) fn host_in(text: &str, is_message: bool) -> Option<String> {
    let in_url = words(text)
        .filter(|word| word.contains("://"))
        .find_map(|word| Some(url::Url::parse(word).ok()?.host_str()?.to_owned()));
    let is_host = |word: &&str| {
        let is_name =
            word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-".contains(&byte));
        is_name
            && word.trim_matches('.').contains('.')
            && !["socket.", "urllib", "java.", "requests."].iter().any(|module| word.starts_with(module))
    };
    let bare = || words(text).filter(|_| is_message).flat_map(|word| word.split(':')).find(is_host);
    in_url.or_else(|| quoted(text).find(is_host).or_else(bare).map(String::from))
}
