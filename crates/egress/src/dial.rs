//! Opens the TCP connection for a route on behalf of confined code.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{poll_fn, select_ok};
use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower_service::Service;

use super::root_cause;
use super::rule::{ConnectError, Route};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried beside it (RFC 8305).
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

type Failure = Box<dyn Error + Send + Sync>;

impl Route {
    /// A stream to the target itself, tunnelled if there is an upstream proxy.
    pub(super) async fn connect(&self) -> Result<TcpStream, ConnectError> {
        match &self.upstream {
            Some(upstream) => self.in_time(self.tunnel(upstream)).await,
            None => self.in_time(async { Ok(first_to_answer(&self.addresses).await?) }).await,
        }
    }

    /// The upstream proxy, if it takes plain requests as they are. Many refuse a tunnel to any port but 443.
    pub(super) fn http_upstream(&self) -> Option<&Intercept> {
        self.upstream.as_ref().filter(|upstream| upstream.uri().scheme_str() == Some("http"))
    }

    /// A stream on which to send a plain HTTP request.
    pub(super) async fn connect_for_http(&self) -> Result<TcpStream, ConnectError> {
        match self.http_upstream() {
            Some(upstream) => self.in_time(call(connector(), upstream.uri().clone())).await,
            None => self.connect().await,
        }
    }

    async fn tunnel(&self, upstream: &Intercept) -> Result<TcpStream, Failure> {
        let (proxy, target) = (upstream.uri().clone(), format!("https://{}", self.target).parse()?);
        match proxy.scheme_str() {
            Some("http") => {
                let tunnel = Tunnel::new(proxy, connector());
                call(upstream.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth), target).await
            }
            Some("socks5" | "socks5h") => {
                let mut socks = SocksV5::new(proxy, connector());
                if let Some((user, password)) = upstream.raw_auth() {
                    socks = socks.with_auth(user.to_owned(), password.to_owned());
                }
                call(socks, target).await
            }
            _ => Err("confined code can use only an http:// or socks5:// proxy".into()),
        }
    }

    async fn in_time(&self, work: impl Future<Output = Result<TcpStream, Failure>>) -> Result<TcpStream, ConnectError> {
        let cause = match tokio::time::timeout(CONNECT_TIMEOUT, work).await {
            Ok(Ok(stream)) => {
                // Only a matter of latency.
                stream.set_nodelay(true).ok();
                return Ok(stream);
            }
            Ok(Err(error)) => root_cause(&*error),
            Err(_) => format!("no answer in {} s", CONNECT_TIMEOUT.as_secs()),
        };
        Err(self.unreachable(cause))
    }

    pub(super) fn unreachable(&self, cause: String) -> ConnectError {
        let cause = match &self.upstream {
            Some(upstream) => format!("{cause} (through the proxy {})", upstream.uri()),
            None => cause,
        };
        ConnectError::Unreachable(self.target.clone(), cause)
    }
}

fn connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector
}

async fn call<S>(mut service: S, uri: Uri) -> Result<TcpStream, Failure>
where
    S: Service<Uri, Response = TokioIo<TcpStream>, Error: Into<Failure>>,
{
    poll_fn(|context| service.poll_ready(context)).await.map_err(Into::into)?;
    Ok(service.call(uri).await.map_err(Into::into)?.into_inner())
}

async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    }
    let attempts = (0..).zip(addresses).map(|(turn, &address)| {
        async move {
            if turn > 0 {
                tokio::time::sleep(ATTEMPT_DELAY * turn).await;
            }
            TcpStream::connect(address).await
        }
        .boxed()
    });
    Ok(select_ok(attempts).await?.0)
}
