//! Reads the HTTP requests that confined code sends: to the proxy, or through it to an injected credential's host.
//!
//! Each request on a connection is checked by itself, since a client may reuse one connection for many hosts.

use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::mpsc;

use super::forward::{Destination, Failure, Forwarder};
use super::{GREETING_TIMEOUT, Password, Stream, Visit};
use crate::rule::{ConnectError, Target};
use crate::{Body, whole_body};

pub(super) const MAX_HEADER_BYTES: usize = 64 << 10;

type Request = hyper::Request<Incoming>;
type Response = hyper::Response<Body>;

/// What the client takes the other end for.
pub(super) enum Role {
    Proxy(Password),
    Server(Destination),
}

pub(super) async fn serve(visit: Visit, role: Role, client: Box<dyn Stream>) {
    let (later, mut queue) = mpsc::unbounded_channel();
    let shared = Arc::new((Forwarder::new(visit, later), role));
    let service = hyper::service::service_fn(move |request| {
        let shared = shared.clone();
        async move {
            respond(&shared.0, &shared.1, request).await.or_else(|failure| match failure {
                Failure::Connect(error @ ConnectError::Refused(_)) => Ok(message(StatusCode::FORBIDDEN, error)),
                Failure::Connect(error) => Ok(message(StatusCode::BAD_GATEWAY, error)),
                Failure::Stale => Err(io::Error::from(io::ErrorKind::ConnectionAborted)),
            })
        }
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(GREETING_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades();
    let rest = async move {
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(work) = queue.recv() => running.push(work),
                Some(()) = running.next() => {}
                else => break,
            }
        }
    };
    tokio::join!(async move { drop(connection.await) }, rest);
}

async fn respond(forwarder: &Forwarder, role: &Role, request: Request) -> Result<Response, Failure> {
    let destination = match role {
        Role::Server(_) if request.method() == Method::CONNECT => None,
        Role::Server(destination) => {
            let named = as_named_by(&request, destination)
                .filter(|named| forwarder.visit.gate.injector().covers(&named.target));
            named.or_else(|| Some(destination.clone()))
        }
        Role::Proxy(wanted) if !wanted.accepts(password(request.headers()).as_deref()) => {
            let mut response = message(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "this proxy needs its password");
            response
                .headers_mut()
                .insert(header::PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"ctxbox\""));
            return Ok(response);
        }
        Role::Proxy(_) => destination_of(&request),
    };
    let Some(destination) = destination else {
        return Ok(message(StatusCode::BAD_REQUEST, "this proxy takes CONNECT host:port, or an absolute http(s) URL"));
    };
    if request.method() != Method::CONNECT {
        return forwarder.forward(destination, request.map(BodyExt::boxed_unsync)).await;
    }
    let (visit, tunnel) = (forwarder.visit.clone(), forwarder.visit.tunnel(&destination.target).await?);
    forwarder.later(async move {
        if let Ok(client) = hyper::upgrade::on(request).await {
            visit.relay(TokioIo::new(client), tunnel).await;
        }
    });
    Ok(Response::default())
}

/// Besides the forms of RFC 9112, libraries send an absolute `https://` or `ws://` URL, and CONNECT with no port.
fn destination_of(request: &Request) -> Option<Destination> {
    let uri = request.uri();
    let is_tls = match uri.scheme_str() {
        Some("http" | "ws") => false,
        Some("https" | "wss") => true,
        None if request.method() == Method::CONNECT => true,
        _ => return None,
    };
    Some(Destination {
        target: Target::new(uri.host()?, uri.port_u16().unwrap_or(if is_tls { 443 } else { 80 }))?,
        is_tls,
    })
}

/// A forwarded port does not tell which name of this machine the client used, and the server's certificate may have
/// only that one.
fn as_named_by(request: &Request, destination: &Destination) -> Option<Destination> {
    let authority = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let named = authority.and_then(|authority| Target::new(authority.host(), destination.target.port));
    let same = named.filter(|named| named.host.is_this_machine() && destination.target.host.is_this_machine());
    same.map(|target| Destination { target, ..*destination })
}

fn password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (_, encoded) = headers.get(header::PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let login = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    Some(login.splitn(2, |byte| *byte == b':').nth(1)?.to_vec())
}

fn message(status: StatusCode, text: impl std::fmt::Display) -> Response {
    let mut response = Response::new(whole_body(format!("ctxbox: {text}\n")));
    *response.status_mut() = status;
    // Of a failed CONNECT, clients report the status line at most.
    if let Ok(reason) = ReasonPhrase::try_from(text.to_string()) {
        response.extensions_mut().insert(reason);
    }
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
