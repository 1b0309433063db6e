//! Credentials that code uses without holding them.
//!
//! Code is given a stand-in for each real value. For the credential's hosts the proxy reads each request, and the
//! [`Injector`] puts the real value in one header, or signs the request again. A [`Mask`] takes real values out of
//! the response.

mod authority;
mod aws;
mod mask;
mod stand_in;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, Response};
use rustls::ServerConfig;

use crate::Body;
use crate::rule::Target;
use authority::Authority;
use ctxbox_policy::credentials::{Injection, RequestRule, Signature};
use ctxbox_policy::hosts::HostList;
pub(crate) use mask::Mask;

/// Many frameworks take the method from one of these.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

/// What lasts for a session, so that a job or a saved file stays valid from one run to the next.
#[derive(Default)]
pub(crate) struct Keyring {
    /// By real value.
    stand_ins: HashMap<String, String>,
    /// A new one is added when the policy adds a host, as jobs that are running trust only the earlier ones.
    authorities: Vec<Arc<Authority>>,
}

/// What code gets of the injected credentials. It holds no real value.
#[derive(Default)]
pub(crate) struct Handout {
    pub variables: Vec<(String, String)>,
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    pub git_settings: Vec<(String, String)>,
    /// In PEM. Empty if nothing is injected.
    pub authorities: String,
}

#[derive(Default)]
pub(crate) struct Injector {
    credentials: Vec<Credential>,
    authorities: Vec<Arc<Authority>>,
}

struct Credential {
    name: String,
    hosts: HostList,
    header: String,
    signature: Option<Signature>,
    requests: Option<Vec<RequestRule>>,
    values: Vec<Value>,
}

struct Value {
    /// The variable, or the key in a file.
    name: String,
    real: String,
    stand_in: String,
}

impl Keyring {
    pub fn admit(&mut self, injections: Vec<Injection>) -> anyhow::Result<(Injector, Handout)> {
        let (mut injector, mut handout) = (Injector::default(), Handout::default());
        if injections.is_empty() {
            return Ok((injector, handout));
        }
        let is_new = |host: &&String| !self.authorities.iter().any(|authority| authority.hosts.covers(host));
        let new: Vec<_> = injections.iter().flat_map(|injection| &injection.hosts).filter(is_new).cloned().collect();
        if !new.is_empty() {
            self.authorities.push(Arc::new(Authority::new(HostList::default().with(&new))?));
        }
        for injection in injections {
            injector.credentials.push(self.admit_one(injection, &mut handout)?);
        }
        handout.authorities = self.authorities.iter().map(|authority| authority.pem()).collect();
        injector.authorities.clone_from(&self.authorities);
        Ok((injector, handout))
    }

    fn admit_one(&mut self, mut injection: Injection, handout: &mut Handout) -> anyhow::Result<Credential> {
        // The longest first, since one value may be part of another.
        injection.values.sort_by_key(|value| std::cmp::Reverse(value.written.len()));
        let mut values = Vec::new();
        for value in &injection.values {
            let fresh = stand_in::new(&value.sent)?;
            let stand_in = self.stand_ins.entry(value.sent.clone()).or_insert(fresh).clone();
            values.push(Value { name: value.name.clone(), real: value.sent.clone(), stand_in });
        }
        let disguise = |text: String| {
            let pairs = injection.values.iter().zip(&values);
            pairs.fold(text, |text, (found, value)| text.replace(&found.written, &value.stand_in))
        };
        handout.variables.extend(injection.variables.into_iter().map(|(name, value)| (name, disguise(value))));
        for (place, content) in injection.home_files {
            handout.home_files.push((place, disguise(String::from_utf8(content)?).into()));
        }
        let definition = injection.credential;
        let header = definition.header().to_owned();
        handout.git_settings.extend(definition.git);
        // The policy has checked each rule.
        let parse = |rules: Vec<String>| rules.iter().filter_map(|rule| RequestRule::parse(rule).ok()).collect();
        Ok(Credential {
            name: injection.name,
            hosts: HostList::default().with(&injection.hosts),
            header,
            signature: definition.signature,
            requests: definition.requests.map(parse),
            values,
        })
    }
}

impl Injector {
    /// Whether the proxy must read what is sent to `target`.
    pub fn covers(&self, target: &Target) -> bool {
        self.credentials_for(target).next().is_some()
    }

    /// The proxy's side of a TLS connection that code opens to `target`.
    pub fn certify(&self, target: &Target) -> anyhow::Result<Arc<ServerConfig>> {
        let authority = self.authorities.iter().find(|authority| authority.hosts.allows(&target.host, None));
        authority.ok_or_else(|| anyhow::anyhow!("it is no longer a credential's host"))?.certify(&target.host)
    }

    /// Readies a request that is otherwise as it will be sent. `received` has its headers as code sent them, and
    /// `is_private` says that nobody can read it on the way. The error is why it is refused.
    pub async fn inject(
        &self,
        target: &Target,
        is_private: bool,
        received: &HeaderMap,
        request: &mut Request<Body>,
    ) -> Result<Mask, String> {
        let credentials: Vec<_> = self.credentials_for(target).collect();
        let used: Vec<_> = credentials.iter().copied().filter(|one| one.is_used_in(request.headers())).collect();
        let objecting = match used.is_empty() {
            true => credentials.first().filter(|_| credentials.iter().all(|one| !one.allows(request))),
            false => used.iter().find(|one| !one.allows(request)),
        };
        if let Some(Credential { name, .. }) = objecting {
            return Err(format!("it is not among credentials.define.{name}.requests"));
        }
        if let Some(Credential { name, .. }) = used.first().filter(|_| !is_private) {
            return Err(format!("the credential {name:?} travels over plain HTTP only on loopback; use https://"));
        }
        // The mask cannot read a compressed body.
        request.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let mut mask = Mask::default();
        credentials.iter().flat_map(|one| &one.values).for_each(|value| mask.add_spellings(value));
        for credential in used {
            match credential.signature {
                Some(Signature::Aws) => aws::sign_again(&credential.values, received, request).await?,
                None => credential.swap(request.headers_mut(), &mut mask)?,
            }
        }
        Ok(mask)
    }

    /// Whether a response from `target` may reach code. A compressed one is let through only where the secret is never
    /// sent: S3 returns an object in the encoding that it was stored with.
    pub fn check_response<B>(&self, target: &Target, response: &Response<B>) -> Result<(), String> {
        let codings =
            [header::CONTENT_ENCODING, header::TRANSFER_ENCODING].map(|name| response.headers().get_all(name));
        let is_plain = |coding: &HeaderValue| {
            ["", "identity", "chunked", "utf-8"]
                .iter()
                .any(|plain| coding.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
        };
        if codings.iter().flatten().all(is_plain) || self.credentials_for(target).all(|one| one.signature.is_some()) {
            return Ok(());
        }
        Err("the answer was compressed unasked, so it cannot be checked for the credential's real value".into())
    }

    fn credentials_for(&self, target: &Target) -> impl Iterator<Item = &Credential> {
        self.credentials.iter().filter(|credential| credential.hosts.allows(&target.host, Some(target.port)))
    }
}

impl Credential {
    fn is_used_in(&self, headers: &HeaderMap) -> bool {
        let has_stand_in = |text: &str| self.values.iter().any(|value| text.contains(&value.stand_in));
        let mut texts = headers.get_all(&self.header).iter().filter_map(|value| value.to_str().ok());
        texts.any(|text| has_stand_in(text) || basic_login(text).is_some_and(|(_, login)| has_stand_in(&login)))
    }

    fn allows(&self, request: &Request<Body>) -> bool {
        let Some(rules) = &self.requests else { return true };
        let overrides = METHOD_OVERRIDES.iter().flat_map(|name| request.headers().get_all(*name));
        let mut methods =
            overrides.map(|method| method.to_str().unwrap_or_default()).chain([request.method().as_str()]);
        methods.all(|method| rules.iter().any(|rule| rule.allows(method, request.uri().path())))
    }

    fn swap(&self, headers: &mut HeaderMap, mask: &mut Mask) -> Result<(), String> {
        let reveal = |text: &str| {
            self.values.iter().fold(text.to_owned(), |text, value| text.replace(&value.stand_in, &value.real))
        };
        for (_, field) in headers.iter_mut().filter(|(name, _)| name.as_str().eq_ignore_ascii_case(&self.header)) {
            let Ok(text) = field.to_str() else { continue };
            let mut swapped = reveal(text);
            if let Some((encoded, login)) = basic_login(text).filter(|_| swapped == text) {
                let real = BASE64_STANDARD.encode(reveal(&login));
                swapped = text.replace(encoded, &real);
                mask.add(&real, encoded);
            }
            let unfit =
                |_| format!("the value of the credential {:?} has a character that no header can carry", self.name);
            *field = HeaderValue::from_bytes(swapped.as_bytes()).map_err(unfit)?;
        }
        Ok(())
    }
}

/// The `user:password` of Basic authentication (RFC 7617), as sent and decoded.
fn basic_login(header: &str) -> Option<(&str, String)> {
    let encoded = header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?.1.trim();
    Some((encoded, String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?))
}
