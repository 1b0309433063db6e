//! The real `gh`, `git` and `aws` with injected credentials, against mocks that check the token or the signature.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::TIERS;
use super::internet::with_internet;
use super::mock::{Request, ok, read_chunks, response};
use crate::harness::is_missing;

const SECRET: &str = "walrus-and-carpenter";
const KEY_ID: &str = "the-key-id";
const SESSION_TOKEN: &str = "oysters-in-a-row";

/// git's smart HTTP protocol, for pushes (gitprotocol-http(5)).
fn receive_pack(repository: &Path, request: &Request) -> Vec<u8> {
    let login =
        request.header("authorization").strip_prefix("Basic ").map(|text| BASE64_STANDARD.decode(text).unwrap());
    if !login.is_some_and(|login| login.ends_with(format!(":{SECRET}").as_bytes())) {
        return response("401 Unauthorized", "WWW-Authenticate: Basic realm=\"GitHub\"\r\n", "");
    }
    let is_first = request.method() == "GET";
    let mut git = Command::new("git");
    git.args(["receive-pack", "--stateless-rpc"]).args(is_first.then_some("--advertise-refs")).arg(repository);
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(&request.body).unwrap();
    let (kind, start) =
        if is_first { ("advertisement", "001f# service=git-receive-pack\n0000") } else { ("result", "") };
    ok(
        &format!("application/x-git-receive-pack-{kind}"),
        [start.as_bytes(), &git.wait_with_output().unwrap().stdout].concat(),
    )
}

#[test]
fn gh_and_git_push_act_as_the_user_with_a_token_from_a_file_or_a_variable() {
    if is_missing(&["gh"]) {
        return;
    }
    with_internet(|internet| {
        let mut world = internet.world();
        let _api = internet.service("api.github.com", 443, |request| {
            match request.header("authorization").ends_with(SECRET) {
                true => ok("application/json", r#"{"login": "octocat"}"#),
                false => response("401 Unauthorized", "", ""),
            }
        });
        let repository = world.path("~/remote.git");
        let _git = internet.service("github.com", 443, move |request| receive_pack(&repository, request));
        // Past http.postBuffer, git sends its pack in chunks.
        world.bash(
            "git init -q --bare ~/remote.git; head -c 1500000 /dev/urandom > big; git add big; git commit -qm big",
        );
        world.write("~/.config/gh/config.yml", "version: 1\n");
        let hosts =
            world.write("~/.config/gh/hosts.yml", format!("github.com:\n    user: me\n    oauth_token: {SECRET}\n"));
        let push = |branch| format!("git push -q https://github.com/me/app.git HEAD:refs/heads/{branch}");
        world.policy("network.allow = ['github.com']");
        assert!(world.server().shell(&push("refused")).is_error);
        world.policy("credentials.inject = ['gh']");
        for tier in TIERS {
            let code = format!("gh api user --jq .login && {} && gh auth token > token", push(tier));
            assert!(!world.set("CTXBOX_TIER", tier).server().shell(&code).holds("octocat").is_error);
            assert!(world.read("token").trim().len() == SECRET.len() && !world.read("token").contains(SECRET));
            std::fs::write(&hosts, "").unwrap();
            world.set("GH_TOKEN", SECRET);
        }
        world.bash("git -C ~/remote.git branch").holds(TIERS[0]).holds(TIERS[1]).lacks("refused");
    });
}

fn hmac(key: Vec<u8>, text: &str) -> Vec<u8> {
    let padded = |pad: u8| (0..64).map(|at| key.get(at).unwrap_or(&0) ^ pad).collect::<Vec<_>>();
    let inner = Sha256::digest([&padded(0x36), text.as_bytes()].concat());
    Sha256::digest([&padded(0x5c), &inner[..]].concat()).to_vec()
}

/// Signature Version 4, for a request with no query whose path needs no second escaping.
fn is_signed(request: &Request) -> bool {
    let part =
        |name| request.header("authorization").split([' ', ',']).find_map(|part| part.strip_prefix(name)).unwrap();
    let ((key_id, scope), names) = (part("Credential=").split_once('/').unwrap(), part("SignedHeaders="));
    let fields: String = names.split(';').map(|name| format!("{name}:{}\n", request.header(name))).collect();
    let hash = hex::encode(Sha256::digest(&request.body));
    let payload = Some(request.header("x-amz-content-sha256")).filter(|stated| !stated.is_empty()).unwrap_or(&hash);
    let canonical = [request.method(), request.target(), "", &fields, names, payload].join("\n");
    let text =
        ["AWS4-HMAC-SHA256", request.header("x-amz-date"), scope, &hex::encode(Sha256::digest(canonical))].join("\n");
    let signature = hmac(scope.split('/').fold(format!("AWS4{SECRET}").into(), hmac), &text);
    key_id == KEY_ID
        && request.header("x-amz-security-token") == SESSION_TOKEN
        && hex::encode(signature) == part("Signature=")
}

#[test]
fn aws_requests_are_signed_again_with_the_real_key() {
    if is_missing(&["aws"]) {
        return;
    }
    with_internet(|internet| {
        let object = Arc::new(Mutex::new(Vec::new()));
        let _s3 = internet.service("bucket.s3.eu-west-1.amazonaws.com", 443, move |request| {
            let mut object = object.lock().unwrap();
            match (is_signed(request), request.method(), request.header("content-encoding")) {
                (false, ..) => return response("403 Forbidden", "", ""),
                (true, "PUT", "aws-chunked") => *object = read_chunks(&mut &request.body[..]),
                (true, "PUT", _) => object.clone_from(&request.body),
                _ => {
                    return response(
                        "200 OK",
                        "Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\nETag: \"1\"\r\n",
                        &*object,
                    );
                }
            }
            response("200 OK", "", "")
        });
        let _sts = internet.service("sts.eu-west-1.amazonaws.com", 443, |request| {
            let result = format!(
                "<GetCallerIdentityResult><Account>signed-{}</Account></GetCallerIdentityResult>",
                is_signed(request)
            );
            ok("text/xml", format!("<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"))
        });
        let mut world = internet.world();
        world.write("~/.aws/config", "[default]\nregion = eu-west-1\nsts_regional_endpoints = regional\n");
        let keys = format!(
            "aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\naws_session_token = {SESSION_TOKEN}"
        );
        world.write("~/.aws/credentials", format!("[default]\n{keys}\n"));
        world.policy("credentials.inject = ['aws']");
        // The control: the mock accepts what the real client signs with the real key.
        world.bash("aws sts get-caller-identity").holds("signed-true");
        let (remote, text) = ("'s3://bucket/a b+ü.txt'", "a line of the object\n".repeat(20_000));
        world.write("up.txt", &text);
        world.server().shell(&format!("aws s3 cp up.txt {remote} && aws sts get-caller-identity")).holds("signed-true");
        let reply = world
            .set("CTXBOX_TIER", "landlock")
            .server()
            .shell(&format!("aws s3 cp {remote} down.txt; cat ~/.aws/* > seen"));
        assert!(world.read("down.txt") == text, "{reply:?}");
        let seen = world.read("seen");
        assert!(
            seen.contains("aws_secret_access_key")
                && [KEY_ID, SECRET, SESSION_TOKEN].iter().all(|real| !seen.contains(real))
        );
    });
}
