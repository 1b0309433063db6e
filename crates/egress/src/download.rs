//! One GET for the fetch tool. Redirects are followed here, so that each passes the rule.
//!
//! A loopback URL means the session's own server if there is one, as it does to code.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{self, HeaderName};
use reqwest::{Certificate, Client, Proxy, Response, StatusCode, redirect};
use tokio::net::TcpStream;
use url::{Position, Url};

use super::rule::{ConnectError, Refusal, Route, Rule, Target};
use super::upstream::{Upstream, UpstreamError};
use super::{Body, certificates, inbound, root_cause};
use ctxbox_policy::credentials::SHORTEST_SECRET;
use ctxbox_policy::host::Host;
use ctxbox_sandbox::Network;

const MAX_REDIRECTS: usize = 10;
/// After decompression.
pub const MAX_BODY_MIB: usize = 50;
/// Enough of an error page to get past its styles and scripts.
const ERROR_BODY_BYTES: usize = 256 << 10;
const ERROR_BODY_TIME: Duration = Duration::from_secs(2);
const USER_AGENT: &str = concat!("ctxbox/", env!("CARGO_PKG_VERSION"));
const ACCEPT: &str = "text/markdown, text/html;q=0.9, application/json;q=0.9, */*;q=0.8";

#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("not a URL ({0}); write it in full, as in https://example.com/page")]
    NotUrl(String),
    #[error("only http and https URLs are fetched, not {0}:")]
    Scheme(String),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(
        "that is this session's own server, which is fetched only over http://; for https, run curl in the sandbox"
    )]
    OwnServerOverTls,
    #[error("more than {MAX_REDIRECTS} redirects")]
    Redirects,
    #[error("not done after {} s", .0.as_secs_f32())]
    Slow(Duration),
    #[error("larger than the limit of {MAX_BODY_MIB} MiB")]
    TooLarge,
    #[error("the download broke off: {0}")]
    Broken(String),
}

impl From<Refusal> for DownloadError {
    fn from(refusal: Refusal) -> Self {
        Self::Connect(refusal.into())
    }
}

#[derive(Debug)]
pub struct Download {
    /// After redirects.
    pub url: Url,
    pub status: StatusCode,
    pub content_type: Option<String>,
    pub retry_after: Option<String>,
    /// Only the start, if the status is not a success.
    pub body: Vec<u8>,
}

pub struct Downloader {
    rule: Rule,
    upstream: Upstream,
    host: Arc<Host>,
    /// In lower case, as a URL's host is.
    secrets: Vec<String>,
    network: Option<Network>,
}

/// A URL that may be asked for.
pub struct Admitted {
    url: Url,
    own_server: Option<TcpStream>,
}

impl Admitted {
    pub fn is_sessions_own(&self) -> bool {
        self.own_server.is_some()
    }
}

impl Downloader {
    /// No URL that holds one of `secrets` is asked for. `network` is the session's, once it has run code.
    pub fn new(
        rule: Rule,
        host: Arc<Host>,
        secrets: &[String],
        network: Option<Network>,
    ) -> Result<Self, UpstreamError> {
        let lines = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim);
        let secrets = lines.filter(|line| line.len() >= SHORTEST_SECRET).map(str::to_lowercase).collect();
        Ok(Self { rule, upstream: Upstream::of(&host)?, host, secrets, network })
    }

    /// Parses `text` and checks it against the list. Nothing leaves the machine.
    pub async fn admit(&self, text: &str) -> Result<Admitted, DownloadError> {
        let url = Url::parse(text).map_err(|error| DownloadError::NotUrl(error.to_string()))?;
        self.admit_url(url, self.network.as_ref()).await
    }

    async fn admit_url(&self, mut url: Url, network: Option<&Network>) -> Result<Admitted, DownloadError> {
        url.set_fragment(None);
        self.check_for_secrets(&url)?;
        let target = target_of(&url)?;
        let own_server = match network.zip(self.rule.own_server_addresses(&target)) {
            Some((network, addresses)) => inbound::connect(network.clone(), addresses, target.port).await,
            None => None,
        };
        match own_server {
            None => self.rule.check_listed(&target)?,
            Some(_) if url.scheme() == "https" => return Err(DownloadError::OwnServerOverTls),
            Some(_) => {}
        }
        Ok(Admitted { url, own_server })
    }

    /// Before the host is looked up, since its name may be the secret.
    fn check_for_secrets(&self, url: &Url) -> Result<(), Refusal> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().to_lowercase();
        let spellings = [url.as_str().to_lowercase(), decoded(url.as_str()), decoded(&url.as_str().replace('+', " "))];
        if self.secrets.iter().any(|secret| spellings.iter().any(|text| text.contains(secret))) {
            return Err(Refusal::new("the URL", "it holds a value of a credential, which the fetch tool never sends"));
        }
        Ok(())
    }

    /// `limit` is for the URL with all of its redirects.
    pub async fn get(&self, page: Admitted, limit: Duration) -> Result<Download, DownloadError> {
        tokio::time::timeout(limit, self.follow(page)).await.map_err(|_| DownloadError::Slow(limit))?
    }

    async fn follow(&self, mut page: Admitted) -> Result<Download, DownloadError> {
        for _ in 0..=MAX_REDIRECTS {
            // An outside page may not lead in to the session's servers.
            let (network, url) = (self.network.as_ref().filter(|_| page.is_sessions_own()), page.url);
            let response = match page.own_server {
                Some(stream) => {
                    get_over(stream, &url).await.map_err(|error| DownloadError::Broken(root_cause(&*error)))?
                }
                None => self.get_outside(&url).await?,
            };
            let Some(next) = header_text(&response, header::LOCATION).filter(|_| response.status().is_redirection())
            else {
                return read(url, response).await;
            };
            let next = url.join(&next).map_err(|error| DownloadError::NotUrl(error.to_string()))?;
            page = self.admit_url(next, network).await?;
        }
        Err(DownloadError::Redirects)
    }

    async fn get_outside(&self, url: &Url) -> Result<Response, DownloadError> {
        let target = target_of(url)?;
        let route = self.rule.route(&target, self.upstream.proxy_for(url.scheme(), &target)).await?;
        let sent = async { self.client(url, &route)?.get(url.clone()).header(header::ACCEPT, ACCEPT).send().await };
        Ok(sent.await.map_err(|error| route.unreachable(root_cause(&error)))?)
    }

    /// A client that can connect along `route` and nowhere else.
    fn client(&self, url: &Url, route: &Route) -> reqwest::Result<Client> {
        // Fails only if it is installed already.
        Arc::unwrap_or_clone(certificates::provider()).install_default().ok();
        let mut builder = Client::builder().user_agent(USER_AGENT).redirect(redirect::Policy::none()).no_proxy();
        let mut needs_tls = url.scheme() == "https";
        if let Some(upstream) = &route.upstream {
            needs_tls |= upstream.uri().scheme_str() == Some("https");
            // With plain `socks5` the client would resolve the name a second time.
            let mut proxy = Proxy::all(upstream.uri().to_string().replacen("socks5:", "socks5h:", 1))?;
            if let Some(value) = upstream.basic_auth() {
                proxy = proxy.custom_http_auth(value.clone());
            } else if let Some((user, password)) = upstream.raw_auth() {
                proxy = proxy.basic_auth(user, password);
            }
            builder = builder.proxy(proxy);
        } else {
            builder = builder.dns_resolver(Checked(route.addresses.clone()));
        }
        // Loading the system's roots takes longer than fetching a local page.
        if needs_tls {
            let added = certificates::added_roots(&self.host);
            builder.tls_certs_merge(added.iter().filter_map(|root| Certificate::from_der(root).ok()))
        } else {
            builder.tls_certs_only([])
        }
        .build()
    }
}

/// Stands in for the client's resolver, so that it dials what was checked.
struct Checked(Vec<SocketAddr>);

impl Resolve for Checked {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(std::future::ready(Ok(Box::new(self.0.clone().into_iter()) as Addrs)))
    }
}

/// reqwest cannot be handed a connection.
async fn get_over(stream: TcpStream, url: &Url) -> anyhow::Result<Response> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = hyper::Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(header::HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(header::USER_AGENT, USER_AGENT)
        .header(header::ACCEPT, ACCEPT)
        .header(header::ACCEPT_ENCODING, "identity");
    Ok(sender.send_request(request.body(Body::default())?).await?.map(reqwest::Body::wrap).into())
}

fn target_of(url: &Url) -> Result<Target, DownloadError> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(DownloadError::Scheme(url.scheme().to_owned()));
    }
    let target = url.host_str().zip(url.port_or_known_default()).and_then(|(host, port)| Target::new(host, port));
    target.ok_or_else(|| DownloadError::NotUrl("invalid host name".to_owned()))
}

fn header_text(response: &Response, name: HeaderName) -> Option<String> {
    Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()).into_owned())
}

async fn read(url: Url, mut response: Response) -> Result<Download, DownloadError> {
    let mut body = Vec::new();
    let status = response.status();
    if status.is_success() {
        let limit = MAX_BODY_MIB << 20;
        if response.content_length().is_some_and(|length| length > limit as u64) {
            return Err(DownloadError::TooLarge);
        }
        read_up_to(&mut response, limit, &mut body).await?;
    } else {
        // The status is the news; a body that is long, slow or broken must not replace it.
        tokio::time::timeout(ERROR_BODY_TIME, read_up_to(&mut response, ERROR_BODY_BYTES, &mut body)).await.ok();
    }
    let (content_type, retry_after) =
        (header_text(&response, header::CONTENT_TYPE), header_text(&response, header::RETRY_AFTER));
    Ok(Download { url, status, content_type, retry_after, body })
}

async fn read_up_to(response: &mut Response, limit: usize, body: &mut Vec<u8>) -> Result<(), DownloadError> {
    while let Some(chunk) = response.chunk().await.map_err(|error| DownloadError::Broken(root_cause(&error)))? {
        let room = limit - body.len();
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Err(DownloadError::TooLarge);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;
    use crate::{rule, runtime};
    use ctxbox_policy::hosts::HostList;

    #[test]
    fn a_body_that_trickles_for_ever_ends_at_the_time_limit() {
        let site = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = site.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            let (mut stream, _) = site.accept().unwrap();
            let mut next = &b"HTTP/1.1 200 OK\r\n\r\n"[..];
            // hyper refuses an answer that comes before its request has gone.
            stream.peek(&mut [0]).unwrap();
            while stream.write_all(std::mem::replace(&mut next, b"more")).is_ok() {
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let host = Host::from_variables([("HOME".to_owned(), "/nowhere".to_owned())]).unwrap();
        let rule = Rule::new(rule::Client::Fetch, HostList::parse([address.as_str()]).unwrap(), false);
        let downloader = Downloader::new(rule, Arc::new(host), &[], None).unwrap();
        let download = runtime::wait(async move {
            let page = downloader.admit(&format!("http://{address}/")).await.unwrap();
            downloader.get(page, Duration::from_millis(500)).await
        });
        assert_eq!(download.unwrap().unwrap_err().to_string(), "not done after 0.5 s");
    }
}
