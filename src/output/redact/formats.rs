//! The one-line secret formats: each begins with a fixed clue, which one automaton looks for.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::Secret;

/// Below this size it is cheaper to try each clue than to build the automaton.
const SHORT_TEXT: usize = 4096;
const LONGEST_URL_AUTHORITY: usize = 4096;

/// What must follow a clue. The numbers are least lengths.
#[derive(Clone, Copy)]
enum Shape {
    /// Letters and digits.
    Plain(usize),
    /// Letters, digits, `-` and `_`, with single dots between them.
    Dashed(usize),
    /// As `Dashed`, after a clue that also occurs in names: it must start a word and hold a long random stretch.
    Random(usize),
    AwsKeyId,
    Jwt,
    /// A value assigned to the clue, which is itself kept.
    Value(usize),
    Webhook,
    UrlPassword,
    /// A proxy setting needs no scheme: `user:password@host:8080`.
    ProxyPassword,
}

use Shape::{AwsKeyId, Dashed, Jwt, Plain, ProxyPassword, Random, UrlPassword, Value, Webhook};

const FORMATS: &[(&str, Shape, &str)] = &[
    ("://", UrlPassword, "password"),
    ("proxy", ProxyPassword, "password"),
    ("Proxy", ProxyPassword, "password"),
    ("PROXY", ProxyPassword, "password"),
    ("ghp_", Plain(30), "github-token"),
    ("gho_", Plain(30), "github-token"),
    ("ghu_", Plain(30), "github-token"),
    ("ghs_", Dashed(30), "github-token"),
    ("ghr_", Plain(30), "github-token"),
    ("github_pat_", Dashed(40), "github-token"),
    ("glpat-", Dashed(20), "gitlab-token"),
    ("glrt-", Dashed(20), "gitlab-token"),
    ("AKIA", AwsKeyId, "aws-key-id"),
    ("ASIA", AwsKeyId, "aws-key-id"),
    ("secret_access_key", Value(40), "aws-secret"),
    ("SECRET_ACCESS_KEY", Value(40), "aws-secret"),
    ("SecretAccessKey", Value(40), "aws-secret"),
    ("aws_session_token", Value(40), "aws-secret"),
    ("AWS_SESSION_TOKEN", Value(40), "aws-secret"),
    ("SessionToken", Value(100), "aws-secret"),
    ("AccountKey", Value(80), "azure-key"),
    ("AIza", Random(35), "google-key"),
    ("ya29.", Dashed(30), "google-token"),
    ("GOCSPX-", Dashed(24), "google-secret"),
    ("sk-ant-", Dashed(24), "anthropic-key"),
    ("sk-proj-", Dashed(24), "openai-key"),
    ("sk-", Random(32), "api-key"),
    ("sk_live_", Plain(16), "stripe-key"),
    ("sk_test_", Plain(16), "stripe-key"),
    ("rk_live_", Plain(16), "stripe-key"),
    ("whsec_", Plain(24), "stripe-secret"),
    ("xoxb-", Dashed(20), "slack-token"),
    ("xoxp-", Dashed(20), "slack-token"),
    ("xoxa-", Dashed(20), "slack-token"),
    ("xoxr-", Dashed(20), "slack-token"),
    ("xoxs-", Dashed(20), "slack-token"),
    ("xapp-1-", Dashed(20), "slack-token"),
    ("hooks.slack.com/services/", Webhook, "slack-webhook"),
    ("npm_", Plain(36), "npm-token"),
    ("_authToken", Value(20), "npm-token"),
    ("pypi-AgE", Dashed(40), "pypi-token"),
    ("rubygems_", Plain(48), "rubygems-token"),
    ("dckr_pat_", Dashed(24), "docker-token"),
    ("hf_", Plain(34), "hugging-face-token"),
    ("dop_v1_", Plain(64), "digitalocean-token"),
    ("shpat_", Plain(32), "shopify-token"),
    ("hvs.", Random(24), "vault-token"),
    ("SG.", Random(60), "sendgrid-key"),
    ("AGE-SECRET-KEY-1", Plain(50), "private-key"),
    ("eyJ", Jwt, "jwt"),
    ("Bearer ", Value(20), "token"),
    ("bearer ", Value(20), "token"),
    ("uthorization: Basic ", Value(12), "password"),
    ("uthorization: token ", Value(20), "token"),
];

static CLUES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let clues = FORMATS.iter().map(|(clue, ..)| clue);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(clues).expect("a few short literals always fit")
});

pub(super) fn scan(text: &str, secrets: &mut Vec<Secret>) {
    let mut done = 0;
    let mut judge = |start: usize, format: usize| {
        let (clue, shape, kind) = FORMATS[format];
        if let Some(span) = (start >= done).then(|| shape.span(text, start..start + clue.len())).flatten() {
            done = span.end;
            secrets.push(Secret { clue: start, span, kind });
        }
    };
    if text.len() >= SHORT_TEXT {
        return CLUES.find_iter(text).for_each(|clue| judge(clue.start(), clue.pattern().as_usize()));
    }
    let present = FORMATS.iter().enumerate().filter(|(_, (clue, ..))| text.contains(clue));
    let mut clues: Vec<_> =
        present.flat_map(|(n, (clue, ..))| text.match_indices(clue).map(move |(at, _)| (at, n))).collect();
    clues.sort_unstable();
    clues.dedup_by_key(|(at, _)| *at);
    clues.into_iter().for_each(|(at, format)| judge(at, format));
}

impl Shape {
    fn span(self, text: &str, clue: Range<usize>) -> Option<Range<usize>> {
        let (before, after) = (&text[..clue.start], &text[clue.end..]);
        let with_clue = |body: &str| clue.start..clue.end + body.len();
        let without_clue = |part: Range<usize>| clue.end + part.start..clue.end + part.end;
        match self {
            Plain(least) => {
                Some(run(after, |byte| byte.is_ascii_alphanumeric())).filter(|body| body.len() >= least).map(with_clue)
            }
            Dashed(least) => Some(dashed(after)).filter(|body| body.len() >= least).map(with_clue),
            Random(least) => {
                let body = starts_word(before).then(|| dashed(after))?;
                let is_random = |part: &str| part.len() >= 12 && !is_word(part);
                (body.len() >= least && body.split(['-', '_', '.']).any(is_random)).then(|| with_clue(body))
            }
            AwsKeyId => {
                let body = starts_word(before).then(|| run(after, |byte| byte.is_ascii_alphanumeric()))?;
                (body.len() == 16 && !body.contains(char::is_lowercase)).then(|| with_clue(body))
            }
            Jwt => {
                let body = starts_word(before).then(|| dashed(after))?;
                (body.len() >= 30 && body.contains(".ey") && body.matches('.').count() >= 2).then(|| with_clue(body))
            }
            Value(least) => {
                let is_parted = text[clue.clone()].ends_with(' ') || after.starts_with(is_assignment);
                is_parted.then(|| assigned_value(after, least))?.map(without_clue)
            }
            Webhook => {
                let path = run(after, |byte| byte.is_ascii_alphanumeric() || byte == b'/');
                (path.len() >= 30).then(|| without_clue(0..path.len()))
            }
            UrlPassword => url_password(after).map(without_clue),
            ProxyPassword => proxy_password(after).map(without_clue),
        }
    }
}

/// The longest start of `text` whose bytes all pass a test that holds for ASCII only.
fn run(text: &str, belongs: impl Fn(u8) -> bool) -> &str {
    &text[..text.bytes().position(|byte| !belongs(byte)).unwrap_or(text.len())]
}

fn dashed(text: &str) -> &str {
    run(text, |byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)).trim_end_matches('.')
}

/// Escapes such as `\n` in JSON and `%3D` in a URL end in a letter, yet they part words.
fn starts_word(before: &str) -> bool {
    match before.as_bytes() {
        [.., b'\\', _] | [.., b'%', _, _] | [] => true,
        [.., last] => !last.is_ascii_alphanumeric() && !b"-_.".contains(last),
    }
}

/// Names in code have no digits and few capitals; random text has one or the other.
fn is_word(text: &str) -> bool {
    let capitals = text.bytes().filter(u8::is_ascii_uppercase).count();
    let has_small_letters = text.contains(char::is_lowercase);
    !text.contains(|letter: char| letter.is_ascii_digit()) && (capitals * 4 <= text.len() || !has_small_letters)
}

fn is_assignment(letter: char) -> bool {
    " \t=:\"'\\".contains(letter)
}

fn assigned_value(after: &str, least: usize) -> Option<Range<usize>> {
    let start = after.len() - after.trim_start_matches(is_assignment).len();
    let value = run(&after[start..], |byte| byte.is_ascii_alphanumeric() || b"+/-_.~".contains(&byte));
    let value = value.trim_end_matches('.');
    let end = start + value.len() + run(&after[start + value.len()..], |byte| byte == b'=').len();
    (end - start >= least && !is_word(value)).then_some(start..end)
}

fn url_password(after: &str) -> Option<Range<usize>> {
    let window = &after.as_bytes()[..after.len().min(LONGEST_URL_AUTHORITY)];
    let length = window.iter().position(|byte| byte.is_ascii_whitespace() || b"/\"'`\\".contains(byte));
    let authority = &window[..length.unwrap_or(window.len())];
    let span = memchr::memchr(b':', authority)? + 1..memchr::memrchr(b'@', authority)?;
    let password = after.get(span.clone())?;
    let port = run(password, |byte| byte.is_ascii_digit());
    let is_port = !port.is_empty() && password[port.len()..].starts_with(['?', '#', ',', ';', '|', ')']);
    let is_ipv6_host = after.starts_with('[');
    (!is_port && !is_ipv6_host && !is_placeholder(password)).then_some(span)
}

/// The port tells it from other text, such as a container image's `name:tag@digest`.
fn proxy_password(after: &str) -> Option<Range<usize>> {
    let start = Some(after.len() - after.trim_start_matches(is_assignment).len()).filter(|start| *start > 0)?;
    let span = url_password(&after[start..]).map(|span| start + span.start..start + span.end)?;
    let (_, port) = run(&after[span.end + 1..], |byte| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte))
        .rsplit_once(':')?;
    port.trim_end_matches(['.', ']']).parse::<u16>().is_ok().then_some(span)
}

fn is_placeholder(password: &str) -> bool {
    let is_variable = |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let brackets = [("${", '}'), ("#{", '}'), ("{", '}'), ("$(", ')'), ("<", '>'), ("[", ']'), ("%(", 's')];
    ["password", "pass", "passwd", "pwd", "%s", "%v", "$password"]
        .iter()
        .any(|word| password.eq_ignore_ascii_case(word))
        || password.bytes().all(|byte| b"*x.".contains(&byte))
        || password.contains("(?")
        || password.strip_prefix('$').is_some_and(is_variable)
        || brackets.iter().any(|(open, close)| password.starts_with(open) && password.ends_with(*close))
}
