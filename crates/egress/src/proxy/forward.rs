//! Sends the requests of one client connection on to their servers (RFC 9110, RFC 9112).

use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::sync::mpsc;
use tokio_rustls::TlsConnector;

use super::{GREETING_TIMEOUT, Stream, Visit};
use crate::rule::{ConnectError, Refusal, Route, Target};
use crate::{Body, root_cause};
use ctxbox_sandbox::lock::locked;

const HOP_BY_HOP: [&str; 7] =
    ["connection", "proxy-connection", "keep-alive", "proxy-authorization", "proxy-authenticate", "te", "upgrade"];
/// Of a request's path, in a refusal.
const SHOWN_PATH_BYTES: usize = 120;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Destination {
    pub target: Target,
    pub is_tls: bool,
}

pub(super) struct Forwarder {
    pub visit: Visit,
    later: mpsc::UnboundedSender<BoxFuture<'static, ()>>,
    /// The last connection to a server, for the next request to the same one.
    kept: Mutex<Option<(Destination, Route, SendRequest<Body>)>>,
}

pub(super) enum Failure {
    Connect(ConnectError),
    /// The server closed a kept connection. If the client's is closed too, it tries again as it would without a proxy.
    Stale,
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        Self::Connect(error)
    }
}

impl Destination {
    fn scheme(&self) -> &'static str {
        if self.is_tls { "https" } else { "http" }
    }

    fn authority(&self) -> String {
        let usual_port = if self.is_tls { 443 } else { 80 };
        if self.target.port == usual_port { self.target.host.to_string() } else { self.target.to_string() }
    }
}

impl Forwarder {
    pub fn new(visit: Visit, later: mpsc::UnboundedSender<BoxFuture<'static, ()>>) -> Self {
        Self { visit, later, kept: Mutex::default() }
    }

    /// For work that goes on after a response's head is sent. It runs in the connection's task, and so ends with it.
    pub fn later(&self, work: impl Future<Output = ()> + Send + 'static) {
        // The queue outlives every request.
        self.later.send(work.boxed()).ok();
    }

    pub async fn forward(&self, to: Destination, mut request: Request<Body>) -> Result<Response<Body>, Failure> {
        let (route, kept) = match self.take_kept(&to).await {
            Some((route, sender)) => (route, Some(sender)),
            None => (self.visit.route(&to.target, to.scheme()).await?, None),
        };
        let injector = Some(self.visit.gate.injector()).filter(|injector| injector.covers(&to.target));
        let (received, method, uri) = (request.headers().clone(), request.method().clone(), request.uri().clone());
        let refuse = |why| {
            let path = &uri.path()[..uri.path().floor_char_boundary(SHOWN_PATH_BYTES)];
            self.visit.refuse(Refusal::new(format!("{method} {}://{}{path}", to.scheme(), to.authority()), why))
        };
        readdress(&mut request, &to, &route).map_err(|error| route.unreachable(root_cause(&error)))?;
        let mut mask = None;
        if let Some(injector) = &injector {
            let is_private = to.is_tls || route.stays_on_loopback();
            mask = Some(injector.inject(&to.target, is_private, &received, &mut request).await.map_err(refuse)?);
        }
        // After an upgrade, as to a WebSocket, nothing could be masked.
        let upgrade = received.get(header::UPGRADE).filter(|_| injector.is_none());
        let client = upgrade.map(|protocol| {
            offer_upgrade(request.headers_mut(), protocol.clone());
            hyper::upgrade::on(&mut request)
        });

        let was_kept = kept.is_some();
        let mut sender = match kept {
            Some(sender) => sender,
            None => self.connect(&to, &route).await?,
        };
        let mut response = match sender.send_request(request).await {
            Ok(response) => response.map(BodyExt::boxed_unsync),
            Err(_) if was_kept => return Err(Failure::Stale),
            Err(error) => return Err(route.unreachable(root_cause(&error)).into()),
        };
        injector.iter().try_for_each(|injector| injector.check_response(&to.target, &response)).map_err(refuse)?;
        let agreed = response.headers().get(header::UPGRADE).cloned();
        remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        match client.zip(agreed).filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            Some((client, protocol)) => {
                offer_upgrade(response.headers_mut(), protocol);
                self.join(route, client, hyper::upgrade::on(&mut response));
            }
            None => *locked(&self.kept) = Some((to, route, sender)),
        }
        Ok(match mask {
            Some(mask) => mask.apply(response),
            None => response,
        })
    }

    async fn take_kept(&self, to: &Destination) -> Option<(Route, SendRequest<Body>)> {
        let (_, route, mut sender) = locked(&self.kept).take().filter(|(earlier, ..)| earlier == to)?;
        (self.visit.gate.rule().recheck(&route).is_ok() && sender.ready().await.is_ok()).then_some((route, sender))
    }

    async fn connect(&self, to: &Destination, route: &Route) -> Result<SendRequest<Body>, ConnectError> {
        let server: Box<dyn Stream> = if to.is_tls {
            Box::new(self.connect_tls(route).await?)
        } else {
            Box::new(route.connect_for_http().await?)
        };
        self.visit.tell(|run| run.reach(&to.target));
        let handshake = Builder::new().preserve_header_case(true).handshake(TokioIo::new(server)).await;
        let (sender, connection) = handshake.map_err(|error| route.unreachable(root_cause(&error)))?;
        let (gate, route) = (self.visit.gate.clone(), route.clone());
        // Boxed first, as the compiler cannot tell that it is `Send` once it is inside an async block.
        let connection = connection.with_upgrades().boxed();
        self.later(async move { gate.while_allowed(&route, connection).await });
        Ok(sender)
    }

    async fn connect_tls(&self, route: &Route) -> Result<impl Stream, ConnectError> {
        let name = ServerName::try_from(route.target.host.without_brackets());
        let name = name.map_err(|error| route.unreachable(error.to_string()))?;
        let handshake = TlsConnector::from(self.visit.gate.trust.client_config()).connect(name, route.connect().await?);
        let ended = tokio::time::timeout(GREETING_TIMEOUT, handshake).await.unwrap_or_else(|late| Err(late.into()));
        ended.map_err(|error| match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(cause)) => {
                let why = format!(
                    "its certificate is not trusted ({cause}); name its authority in SSL_CERT_FILE, in a file outside the project"
                );
                self.visit.refuse(Refusal::new(&route.target, why))
            }
            _ => route.unreachable(root_cause(&error)),
        })
    }

    fn join(&self, route: Route, client: hyper::upgrade::OnUpgrade, server: hyper::upgrade::OnUpgrade) {
        let gate = self.visit.gate.clone();
        self.later(async move {
            if let Ok((client, server)) = tokio::try_join!(client, server) {
                let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
                gate.while_allowed(&route, tokio::io::copy_bidirectional(&mut client, &mut server)).await;
            }
        });
    }
}

/// The server must hear the name that was checked, whatever the client's Host header says.
fn readdress(request: &mut Request<Body>, to: &Destination, route: &Route) -> Result<(), hyper::http::Error> {
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut uri = Uri::builder().path_and_query(format!("{}{query}", request.uri().path()));
    remove_hop_by_hop(request.headers_mut());
    request.headers_mut().insert(header::HOST, to.authority().parse()?);
    if let Some(upstream) = route.http_upstream().filter(|_| !to.is_tls) {
        uri = uri.scheme("http").authority(to.authority());
        request.headers_mut().extend(upstream.basic_auth().map(|login| (header::PROXY_AUTHORIZATION, login.clone())));
    }
    *request.uri_mut() = uri.build()?;
    Ok(())
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<_> = listed.flat_map(|value| value.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

fn offer_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, protocol);
}
