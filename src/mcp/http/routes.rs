//! Answers one request.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::StreamExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::{Method, Request, StatusCode};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::health::Health;
use super::places::Place;
use super::sessions::Sessions;
use super::{Settings, Token};
use crate::tools::Workspaces;

const MAX_BODY_BYTES: usize = 16 << 20;
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(super) struct Routes {
    token: Token,
    health: Health,
    mcp: StreamableHttpService<Client, LocalSessionManager>,
    draining: CancellationToken,
}

impl Routes {
    pub fn new(
        workspaces: Arc<Workspaces>,
        sessions: Arc<Sessions>,
        settings: &Settings,
        address: SocketAddr,
        draining: CancellationToken,
    ) -> Self {
        let own_hosts = LOOPBACK_NAMES.map(String::from).into_iter().chain([address.to_string()]);
        let own_origins = LOOPBACK_NAMES.map(|name| format!("http://{name}:{}", address.port()));
        let config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(own_hosts.chain(settings.hosts.iter().cloned()))
            .with_allowed_origins(own_origins.iter().chain(&settings.origins))
            .with_max_request_body_bytes(MAX_BODY_BYTES);
        let mut manager = LocalSessionManager::default();
        manager.session_config.keep_alive = Some(settings.idle_timeout);
        let health = Health::new(workspaces.clone());
        let client = move || Ok(Client::new(workspaces.clone(), sessions.clone()));
        Self {
            token: settings.token.clone(),
            health,
            mcp: StreamableHttpService::new(client, manager.into(), config),
            draining,
        }
    }

    pub async fn answer(&self, request: Request<Incoming>, place: &Place) -> Response {
        match request.uri().path() {
            // A scheduler probes by address and has no token, so this checks neither, and tells no cause.
            "/healthz" if self.health.can_run_code().await => plain(StatusCode::OK, "ok\n"),
            "/healthz" => plain(StatusCode::SERVICE_UNAVAILABLE, "code cannot run; the server's log says why\n"),
            "/mcp" | "/mcp/" => self.mcp(request, place).await,
            _ => plain(StatusCode::NOT_FOUND, "MCP is served at /mcp\n"),
        }
    }

    async fn mcp(&self, request: Request<Incoming>, place: &Place) -> Response {
        if !request.headers().get(AUTHORIZATION).is_some_and(|header| self.token.admits(header.as_bytes())) {
            let mut refusal =
                plain(StatusCode::UNAUTHORIZED, "send the server's token as `Authorization: Bearer TOKEN`\n");
            refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"ctxbox\""));
            return refusal;
        }
        place.admit().await;
        let method = request.method().clone();
        let mut response = self.mcp.handle(request).await;
        if response.status() == StatusCode::FORBIDDEN {
            let advice = "this Host or Origin is not the server's; name it with --http-host or --http-origin\n";
            return plain(StatusCode::FORBIDDEN, advice);
        }
        // rmcp answers 202, which the official Python client reports as a failure.
        if method == Method::DELETE && response.status().is_success() {
            *response.status_mut() = StatusCode::OK;
        }
        if method != Method::GET {
            return response.map(BodyExt::boxed_unsync);
        }
        // A stream of notifications has no end of its own, so it would hold up every drain.
        let draining = self.draining.clone().cancelled_owned();
        response.map(|body| StreamBody::new(BodyStream::new(body).take_until(draining)).boxed_unsync())
    }
}

fn plain(status: StatusCode, text: &'static str) -> Response {
    let mut response = Response::new(Full::from(text).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
