//! The HTTP side of the proxy: CONNECT, and plain requests with an absolute URL (RFC 9110, RFC 9112).
//!
//! Each request on a connection is checked by itself, since a client may reuse one connection for many hosts.

use std::convert::Infallible;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode, Uri, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use super::{GREETING_TIMEOUT, Visit};
use crate::root_cause;
use crate::rule::{ConnectError, Target};

pub const MAX_HEADER_BYTES: usize = 64 << 10;
const HOP_BY_HOP: [&str; 7] =
    ["connection", "proxy-connection", "keep-alive", "proxy-authorization", "proxy-authenticate", "te", "upgrade"];

type Request = hyper::Request<Incoming>;
type Response = hyper::Response<Either<Incoming, Full<Bytes>>>;
/// Takes work that goes on after a response's head is sent. It runs in the connection's task, and so ends with it.
type Later = mpsc::UnboundedSender<BoxFuture<'static, ()>>;

pub async fn serve(visit: Arc<Visit>, client: TcpStream) {
    let (later, mut queue) = mpsc::unbounded_channel();
    let service = hyper::service::service_fn(move |request| {
        respond(visit.clone(), later.clone(), request).map(Ok::<_, Infallible>)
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

async fn respond(visit: Arc<Visit>, later: Later, request: Request) -> Response {
    if !visit.accepts(password(request.headers()).as_deref()) {
        let mut response = message(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "this proxy needs its password");
        response.headers_mut().insert(header::PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"ctxbox\""));
        return response;
    }
    let (uri, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
    let port = if is_tunnel {
        uri.port_u16()
    } else {
        (uri.scheme_str() == Some("http")).then(|| uri.port_u16().unwrap_or(80))
    };
    let Some(target) = uri.host().zip(port).and_then(|(host, port)| Target::new(host, port)) else {
        return message(StatusCode::BAD_REQUEST, "this proxy takes CONNECT host:port, or an absolute http:// URL");
    };
    let outcome = if is_tunnel {
        tunnel(visit, later, target, request).await
    } else {
        forward(visit, later, target, request).await
    };
    outcome.unwrap_or_else(|error| match error {
        ConnectError::Refused(_) => message(StatusCode::FORBIDDEN, error),
        _ => message(StatusCode::BAD_GATEWAY, error),
    })
}

async fn tunnel(visit: Arc<Visit>, later: Later, target: Target, request: Request) -> Result<Response, ConnectError> {
    let tunnel = visit.gate.tunnel(&target, Some(&visit.refusals)).await?;
    let relay = async move {
        if let Ok(client) = hyper::upgrade::on(request).await {
            visit.gate.relay(TokioIo::new(client), tunnel).await;
        }
    };
    // The queue outlives every request.
    later.send(relay.boxed()).ok();
    Ok(Response::new(Either::Right(Full::default())))
}

async fn forward(
    visit: Arc<Visit>,
    later: Later,
    target: Target,
    mut request: Request,
) -> Result<Response, ConnectError> {
    let route = visit.gate.route(&target, "http", Some(&visit.refusals)).await?;
    let failed = |error: &dyn std::error::Error| route.unreachable(root_cause(error));

    // The server must hear the name that was checked, whatever the client's Host header says.
    let authority = if target.port == 80 { target.host.to_string() } else { target.to_string() };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let mut uri = Uri::builder().path_and_query(path);
    remove_hop_by_hop(request.headers_mut());
    request.headers_mut().insert(header::HOST, authority.parse().map_err(|error| failed(&error))?);
    if let Some(upstream) = route.http_upstream() {
        uri = uri.scheme("http").authority(authority);
        request.headers_mut().extend(upstream.basic_auth().map(|login| (header::PROXY_AUTHORIZATION, login.clone())));
    }
    *request.uri_mut() = uri.build().map_err(|error| failed(&error))?;

    let server = TokioIo::new(route.connect_for_http().await?);
    let handshake = hyper::client::conn::http1::Builder::new().preserve_header_case(true).handshake(server).await;
    let (mut sender, connection) = handshake.map_err(|error| failed(&error))?;
    let checked = route.clone();
    later.send(async move { visit.gate.while_allowed(&checked, connection).await }.boxed()).ok();
    let mut response = sender.send_request(request).await.map_err(|error| failed(&error))?;
    remove_hop_by_hop(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(Either::Left))
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<_> = listed.flat_map(|value| value.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

fn password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (_, encoded) = headers.get(header::PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let login = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    Some(login.splitn(2, |byte| *byte == b':').nth(1)?.to_vec())
}

fn message(status: StatusCode, text: impl std::fmt::Display) -> Response {
    let mut response = Response::new(Either::Right(format!("ctxbox: {text}\n").into()));
    *response.status_mut() = status;
    // Of a failed CONNECT, clients report the status line at most.
    if let Ok(reason) = ReasonPhrase::try_from(text.to_string()) {
        response.extensions_mut().insert(reason);
    }
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
