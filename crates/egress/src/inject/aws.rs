//! Signs an AWS request again with the real key (Signature Version 4, in AWS's IAM user guide).
//!
//! Code signs with a stand-in. Checking that signature shows which of the user's keys is meant, and which of the
//! services' ways of spelling a path the client followed.

use http_body_util::{BodyExt, Limited};
use hyper::Request;
use hyper::body::Body as _;
use hyper::body::Bytes;
use hyper::header::{self, HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use ring::{digest, hmac};
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Value;
use crate::{Body, whole_body};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const TOKEN_HEADER: &str = "x-amz-security-token";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// For a body whose hash is in no header, which S3's always is. Lambda takes the largest, at about 70 MB.
const MAX_BODY_MIB: u32 = 96;
/// The MiB that such bodies may take at once while they arrive.
static ROOM: Semaphore = Semaphore::const_new(MAX_BODY_MIB as usize);

struct Authorization<'a> {
    key_id: &'a str,
    /// `DATE/REGION/SERVICE/aws4_request`
    scope: &'a str,
    signed_headers: &'a str,
    signature: &'a str,
}

pub(super) async fn sign_again(
    values: &[Value],
    received: &HeaderMap,
    request: &mut Request<Body>,
) -> Result<(), String> {
    let given = Authorization::parse(text_of(received, "authorization"))
        .ok_or(format!("only {ALGORITHM} signatures that cover the Host header can be made with an injected key"))?;
    let payload = payload_hash(request).await?;
    let (method, query) = (request.method().to_string(), canonical_query(request.uri().query().unwrap_or_default()));
    let sign = |secret: &str, path: &str, headers: &HeaderMap| {
        let fields = canonical_headers(given.signed_headers, headers);
        let canonical = [method.as_str(), path, &query, &fields, given.signed_headers, &payload].join("\n");
        given.sign(secret, text_of(headers, "x-amz-date"), &canonical)
    };
    let paths = canonical_paths(request.uri().path());
    let (secret, path) = named(values, &["secretaccesskey"])
        .flat_map(|secret| paths.iter().map(move |path| (secret, path)))
        .find(|(secret, path)| {
            sign(&secret.stand_in, path, received).as_bytes().ct_eq(given.signature.as_bytes()).into()
        })
        .ok_or("it is not signed with the stand-in for the secret access key")?;

    // Each place takes only its own kind of value, or code could have the secret key itself sent.
    let real = |kinds, given: &str| named(values, kinds).find(|value| value.stand_in == given).map(|value| &value.real);
    let field =
        |text: &str| HeaderValue::from_str(text).map_err(|_| "the AWS key has a character that no header can carry");
    if let Some(token) = real(&["sessiontoken", "securitytoken"], text_of(received, TOKEN_HEADER)) {
        request.headers_mut().insert(TOKEN_HEADER, field(token)?);
    }
    let key_id = real(&["accesskeyid"], given.key_id).map_or(given.key_id, String::as_str);
    let (Authorization { scope, signed_headers, .. }, signature) =
        (&given, sign(&secret.real, path, request.headers()));
    let signed =
        format!("{ALGORITHM} Credential={key_id}/{scope}, SignedHeaders={signed_headers}, Signature={signature}");
    request.headers_mut().insert(header::AUTHORIZATION, field(&signed)?);
    Ok(())
}

impl<'a> Authorization<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let parts = text.strip_prefix(ALGORITHM)?.split(',');
        let part = |name: &str| parts.clone().find_map(|part| part.trim().strip_prefix(name));
        let (key_id, scope) = part("Credential=")?.split_once('/')?;
        // Each part is a step from the secret to the signing key, so other scopes would yield keys of code's choosing.
        let [_, _, _, "aws4_request"] = scope.split('/').collect::<Vec<_>>()[..] else { return None };
        // Without it, a signature that one host is sent would be good at any other.
        let signed_headers = part("SignedHeaders=").filter(|names| names.split(';').any(|name| name == "host"))?;
        Some(Self { key_id, scope, signed_headers, signature: part("Signature=")? })
    }

    fn sign(&self, secret: &str, time: &str, canonical_request: &str) -> String {
        let text = [ALGORITHM, time, self.scope, &sha256(canonical_request.as_bytes())].join("\n");
        let step = |key: Vec<u8>, part: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        };
        hex::encode(step(self.scope.split('/').fold(format!("AWS4{secret}").into(), step), &text))
    }
}

/// The values whose variable or key ends in one of `kinds`, however its words are joined.
fn named<'a>(values: &'a [Value], kinds: &'static [&str]) -> impl Iterator<Item = &'a Value> {
    values.iter().filter(|value| kinds.iter().any(|kind| value.name.to_lowercase().replace('_', "").ends_with(kind)))
}

fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

async fn payload_hash(request: &mut Request<Body>) -> Result<String, String> {
    match text_of(request.headers(), "x-amz-content-sha256") {
        "" => {}
        stated if stated.starts_with("STREAMING-AWS4") => {
            return Err("each chunk of its body is signed, which the proxy cannot do; turn chunked signing off".into());
        }
        stated => return Ok(stated.to_owned()),
    }
    let limit = u64::from(MAX_BODY_MIB) << 20;
    let size = request.body().size_hint().upper().unwrap_or(limit).min(limit);
    let room = ROOM.acquire_many((size >> 20) as u32).await.expect("the semaphore is never closed");
    let body = Limited::new(std::mem::take(request.body_mut()), limit as usize).collect().await;
    let bytes = body
        .map_err(|_| format!("its body broke off, or is over the {MAX_BODY_MIB} MiB that can be signed"))?
        .to_bytes();
    let hash = sha256(&bytes);
    *request.body_mut() = whole_body(Bytes::from_owner(Held { bytes, _room: room }));
    Ok(hash)
}

/// A body that takes up its room until it has been sent.
struct Held {
    bytes: Bytes,
    _room: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// As S3 signs a path, and as the other services do: without empty or dot segments, and escaped a second time.
fn canonical_paths(path: &str) -> [String; 2] {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(format!("/{}", percent_encode(segment.as_bytes(), ESCAPED))),
        }
    }
    let end = if path.ends_with('/') || segments.is_empty() { "/" } else { "" };
    [path.to_owned(), segments.concat() + end]
}

fn canonical_query(query: &str) -> String {
    let escape = |text: &str| {
        percent_encode(&percent_decode_str(&text.replace('+', " ")).collect::<Vec<_>>(), ESCAPED).to_string()
    };
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| [escape(name), escape(value)]).collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

fn canonical_headers(names: &str, headers: &HeaderMap) -> String {
    let trimmed = |value: &HeaderValue| {
        String::from_utf8_lossy(value.as_bytes()).split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let line = |name| format!("{name}:{}\n", headers.get_all(name).iter().map(trimmed).collect::<Vec<_>>().join(","));
    names.split(';').map(line).collect()
}
