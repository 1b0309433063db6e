//! MCP over streamable HTTP, for one workspace and one trust domain.
//!
//! This file accepts connections, gives each its [`Place`] and drains them. [`routes`] checks the [`Token`] and hands `/mcp` to rmcp, which
//! checks `Host` and `Origin`, bounds the body and makes a [`client::Client`] for each MCP session. [`sessions`] owns
//! the scratch space and jobs behind those.

mod client;
mod health;
mod places;
mod routes;
mod sessions;
mod token;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::places::{Place, Places};
use self::routes::Routes;
use self::sessions::Sessions;
pub use self::token::Token;
use crate::tools::Workspaces;

/// Bounds the memory that a connection without the token can take.
const MAX_HEADER_BYTES: usize = 64 << 10;
/// A connection that brings no request for this long gives up its place.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// For the replies of the calls that the end of a drain stopped.
const LAST_REPLIES: Duration = Duration::from_secs(2);
/// A failed `accept` is most often a lack of descriptors, which an immediate retry would meet again.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Settings {
    /// `HOST:PORT`, or a port on loopback.
    pub address: String,
    pub token: Token,
    /// Accepted in `Host`, beside loopback and the bound address.
    pub hosts: Vec<String>,
    /// Accepted in `Origin`, beside the server's own.
    pub origins: Vec<String>,
    pub max_sessions: u32,
    pub idle_timeout: Duration,
    pub drain_timeout: Duration,
}

pub fn serve(workspaces: Arc<Workspaces>, settings: Settings) -> anyhow::Result<()> {
    if let Err(error) = make_room_for(settings.max_sessions) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let runtime = super::runtime()?;
    let served = runtime.block_on(until_stopped(workspaces, settings));
    // A call that ignores its cancellation must not keep the process alive.
    runtime.shutdown_background();
    served
}

/// An idle session holds about seven descriptors, so the usual soft limit of 1,024 would run out before ours do.
fn make_room_for(sessions: u32) -> nix::Result<()> {
    let wanted = 4096 + 16 * u64::from(sessions);
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, wanted.clamp(soft, hard), hard)
}

async fn until_stopped(workspaces: Arc<Workspaces>, settings: Settings) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let (listener, address) = listen(&settings.address).await?;
    let sessions = Sessions::new(settings.max_sessions);
    let draining = CancellationToken::new();
    let routes = Arc::new(Routes::new(workspaces, sessions.clone(), &settings, address, draining.clone()));
    let places = Places::new();
    eprintln!("ctxbox: listening on http://{address}/mcp");
    tokio::select! {
        never = accept(listener, &routes, &places, &draining) => match never {},
        never = sessions.expire_named(settings.idle_timeout) => match never {},
        () = stop() => {}
    }

    draining.cancel();
    tokio::select! {
        _ = timeout(settings.drain_timeout, places.clients_gone()) => {}
        () = stop() => {}
    }
    sessions.close_all().await;
    drop(timeout(LAST_REPLIES, places.clients_gone()).await);
    Ok(())
}

async fn listen(written: &str) -> anyhow::Result<(TcpListener, SocketAddr)> {
    let listener = match written.trim_start_matches(':').parse::<u16>() {
        Ok(port) => TcpListener::bind(("127.0.0.1", port)).await,
        Err(_) => TcpListener::bind(written).await,
    };
    let listener =
        listener.with_context(|| format!("cannot listen on {written:?} (--http takes HOST:PORT or PORT)"))?;
    let address = listener.local_addr()?;
    ctxbox_egress::reserve(address);
    Ok((listener, address))
}

async fn accept(
    listener: TcpListener,
    routes: &Arc<Routes>,
    places: &Arc<Places>,
    draining: &CancellationToken,
) -> Infallible {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let (place, routes, draining) = (places.for_stranger(peer.ip()), routes.clone(), draining.clone());
                tokio::spawn(async move {
                    let connection = converse(stream, &place, &routes, &draining);
                    if let Some(Err(error)) = place.lost.run_until_cancelled(connection).await {
                        tracing::debug!(%error, "a connection broke");
                    }
                });
                // Lets the connections so far show their token, before more push them out.
                tokio::task::yield_now().await;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn converse(
    stream: TcpStream,
    place: &Place,
    routes: &Routes,
    draining: &CancellationToken,
) -> anyhow::Result<()> {
    // A reply is several small writes, and Nagle's algorithm would hold the last for the peer's delayed ACK.
    stream.set_nodelay(true)?;
    let service =
        hyper::service::service_fn(|request| async { Ok::<_, Infallible>(routes.answer(request, place).await) });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if let Some(ended) = draining.run_until_cancelled(connection.as_mut()).await {
        return Ok(ended?);
    }
    connection.as_mut().graceful_shutdown();
    Ok(connection.await?)
}
