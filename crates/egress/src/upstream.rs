//! The user's own proxy, as the usual variables name it.

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::rule::Target;
use ctxbox_policy::host::Host;

/// Leaves out the value, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("the variable {0} is not a proxy's URL, such as http://proxy.example.com:3128; correct or unset it")]
pub struct UpstreamError(String);

#[derive(Debug)]
pub struct Upstream(Matcher);

impl Upstream {
    /// A setting that cannot be read is an error, as going round the proxy is not what the user meant.
    pub fn of(host: &Host) -> Result<Self, UpstreamError> {
        // Like curl, prefer the lower-case spelling.
        let setting = |name: &str| {
            [name.to_owned(), name.to_uppercase()]
                .into_iter()
                .find_map(|name| Some((host.variable(&name)?.trim(), name)))
        };
        let proxy = |name| match setting(name) {
            Some((url, name)) if !is_proxy(url) => Err(UpstreamError(name)),
            found => Ok(found.map_or("", |(url, _)| url)),
        };
        let builder =
            Matcher::builder().all(proxy("all_proxy")?).http(proxy("http_proxy")?).https(proxy("https_proxy")?);
        Ok(Self(builder.no(setting("no_proxy").map_or("", |(list, _)| list)).build()))
    }

    pub(super) fn proxy_for(&self, scheme: &str, target: &Target) -> Option<Intercept> {
        self.0.intercept(&format!("{scheme}://{target}").parse::<Uri>().ok()?)
    }
}

fn is_proxy(url: &str) -> bool {
    Matcher::builder().all(url).build().intercept(&Uri::from_static("http://example.com")).is_some()
}
