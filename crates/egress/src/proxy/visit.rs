//! Takes a connection from confined code to the host that it asks for.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::forward::Destination;
use super::{GREETING_TIMEOUT, Gate, Record, Stream, http};
use crate::rule::{ConnectError, Refusal, Route, Target};

const RELAY_BYTES: usize = 32 << 10;
/// The first byte of a TLS handshake (RFC 8446, 5.1).
const HANDSHAKE: u8 = 22;

/// The gate, and whom to tell what happens there.
#[derive(Clone)]
pub(super) struct Visit {
    pub gate: Arc<Gate>,
    /// With none, every run of the session is told.
    pub record: Option<Arc<Record>>,
}

pub(super) enum Tunnel {
    /// Carries bytes that the proxy does not look at.
    Blind(Box<Route>, TcpStream),
    /// To the host of an injected credential. The proxy reads each request, and connects when there is one.
    Inspected(Target),
}

impl Visit {
    pub fn tell(&self, tell: impl Fn(&Record)) {
        match &self.record {
            Some(record) => tell(record),
            None => self.gate.tell_every_run(tell),
        }
    }

    pub fn refuse(&self, refusal: Refusal) -> ConnectError {
        self.tell(|run| run.refuse(&refusal));
        refusal.into()
    }

    /// `scheme` picks the upstream proxy.
    pub async fn route(&self, target: &Target, scheme: &str) -> Result<Route, ConnectError> {
        if let Some(entry) = self.gate.rule().question_for(target) {
            self.ask(target, entry).await?;
        }
        let is_loopback = target.fixed_addresses().is_some_and(|addresses| addresses.iter().all(|ip| ip.is_loopback()));
        let upstream = self.gate.upstream.proxy_for(scheme, target).filter(|_| !is_loopback);
        self.gate.rule().route(target, upstream).await.map_err(|error| match error {
            ConnectError::Refused(refusal) => self.refuse(refusal),
            other => other,
        })
    }

    async fn ask(&self, target: &Target, entry: String) -> Result<(), ConnectError> {
        let refusal = |why: &str| Refusal { allow: Some(entry.clone()), ..Refusal::new(target, why) };
        // Noted first, as the client may give up before the user answers.
        let unanswered = refusal("the user had not answered yet when code gave up, so try again");
        self.tell(|run| run.refuse(&unanswered));
        let answer = self.gate.questions.ask(&entry).await;
        self.tell(|run| run.withdraw(&unanswered));
        answer.map_err(|why| self.refuse(refusal(&why)))
    }

    pub async fn tunnel(&self, target: &Target) -> Result<Tunnel, ConnectError> {
        let route = self.route(target, if target.port == 80 { "http" } else { "https" }).await?;
        if self.gate.injector().covers(target) {
            return Ok(Tunnel::Inspected(target.clone()));
        }
        let server = route.connect().await?;
        self.tell(|run| run.reach(target));
        Ok(Tunnel::Blind(route.into(), server))
    }

    /// Boxed, since a tunnel starts in an HTTP connection and may hold another.
    pub fn relay(self, mut client: impl Stream, tunnel: Tunnel) -> BoxFuture<'static, ()> {
        async move {
            match tunnel {
                Tunnel::Blind(route, mut server) => {
                    let copy =
                        tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, RELAY_BYTES, RELAY_BYTES);
                    self.gate.while_allowed(&route, copy).await;
                }
                Tunnel::Inspected(target) => {
                    if let Ok(Some((client, is_tls))) =
                        tokio::time::timeout(GREETING_TIMEOUT, self.unwrap(client, &target)).await
                    {
                        http::serve(self, http::Role::Server(Destination { target, is_tls }), client).await;
                    }
                }
            }
        }
        .boxed()
    }

    /// The client's requests in the clear, and whether they come in TLS.
    async fn unwrap(&self, client: impl Stream, target: &Target) -> Option<(Box<dyn Stream>, bool)> {
        let mut client = BufReader::new(client);
        if *client.fill_buf().await.ok()?.first()? != HANDSHAKE {
            return Some((Box::new(client), false));
        }
        let config =
            self.gate.injector().certify(target).map_err(|cause| self.refuse(Refusal::new(target, cause))).ok()?;
        match TlsAcceptor::from(config).accept(client).await {
            Ok(client) => Some((Box::new(client), true)),
            Err(error) => {
                if let Some(cause) = error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
                    let why = format!(
                        "its credential is injected, so the client must speak HTTP/1.1 and trust $SSL_CERT_FILE ({cause})"
                    );
                    self.refuse(Refusal::new(target, why));
                }
                None
            }
        }
    }
}
