//! The certificate authorities that are trusted: the system's, and those that the user has added.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use ctxbox_policy::Policy;
use ctxbox_policy::host::Host;

/// Each names a file of certificates for one family of tools.
pub(crate) const FILE_VARIABLES: [&str; 13] = [
    "SSL_CERT_FILE",
    "NIX_SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "npm_config_cafile",
    "NPM_CONFIG_CAFILE",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "DENO_CERT",
];
const FOLDER_VARIABLES: [&str; 2] = ["SSL_CERT_DIR", "GIT_SSL_CAPATH"];
/// Debian, Arch and NixOS; Red Hat; SUSE; Alpine and macOS.
const SYSTEM_FILES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Each variable that is set, with the file or folder that it names.
pub(crate) fn settings(host: &Host) -> impl Iterator<Item = (&'static str, &Path)> {
    FILE_VARIABLES.into_iter().chain(FOLDER_VARIABLES).filter_map(|name| Some((name, Path::new(host.variable(name)?))))
}

/// The certificates in those files. One that cannot be read adds no trust.
pub(crate) fn added_roots(host: &Host) -> Vec<CertificateDer<'static>> {
    let files: BTreeSet<_> = settings(host).map(|(_, path)| path).collect();
    files.into_iter().flat_map(in_file).collect()
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the provider this crate is built with")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The authorities by which the proxy checks a server. Code can have written none of them. They are read on first use.
#[derive(Default)]
pub(crate) struct Trust {
    added: BTreeSet<PathBuf>,
    roots: OnceLock<Vec<CertificateDer<'static>>>,
    config: OnceLock<Arc<ClientConfig>>,
}

impl Trust {
    pub fn of(host: &Host, policy: &Policy) -> Self {
        Self { added: settings(host).filter_map(|(_, path)| policy.trusted_path(path)).collect(), ..Self::default() }
    }

    pub fn client_config(&self) -> Arc<ClientConfig> {
        let build = || {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.roots().iter().cloned());
            let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
            Arc::new(builder.expect("ring has both versions").with_root_certificates(roots).with_no_client_auth())
        };
        self.config.get_or_init(build).clone()
    }

    /// One PEM file for code, with all that its tools trusted anyway: these, and those in files of the project.
    pub fn bundle(&self, host: &Host, policy: &Policy) -> String {
        let others: BTreeSet<_> = settings(host).map(|(_, path)| path).collect();
        let others = others.into_iter().filter(|path| policy.trusted_path(path).is_none());
        let in_project: Vec<_> =
            others.filter_map(|path| policy.open(path).ok()).flat_map(|one| parse(one.file)).collect();
        self.roots().iter().chain(&in_project).map(pem).collect()
    }

    fn roots(&self) -> &[CertificateDer<'static>] {
        self.roots.get_or_init(|| {
            let system = SYSTEM_FILES.iter().map(PathBuf::from).find(|file| file.is_file());
            let entries = self.added.iter().flat_map(|path| path.read_dir().into_iter().flatten().flatten());
            let files = system.into_iter().chain(self.added.iter().cloned()).chain(entries.map(|entry| entry.path()));
            let mut roots: Vec<_> = files.flat_map(|file| in_file(&file)).collect();
            roots.sort_by(|one, other| one[..].cmp(other));
            roots.dedup();
            roots
        })
    }
}

fn in_file(path: &Path) -> Vec<CertificateDer<'static>> {
    path.is_file().then(|| std::fs::File::open(path).ok()).flatten().map(parse).unwrap_or_default()
}

/// Only the certificates: such a file may hold a private key too.
fn parse(file: impl Read) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_reader_iter(file.take(MAX_FILE_BYTES)).map_while(Result::ok).collect()
}

fn pem(certificate: &CertificateDer) -> String {
    let lines: String = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
