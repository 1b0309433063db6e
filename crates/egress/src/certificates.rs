//! The certificate authorities that the user has added, such as a company's own.

use std::path::Path;

use reqwest::Certificate;

use ctxbox_policy::host::Host;

/// Each names a file of certificates for one family of tools.
const FILE_VARIABLES: [&str; 13] = [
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

/// Each variable that is set, with the file or folder that it names.
pub fn settings(host: &Host) -> impl Iterator<Item = (&'static str, &Path)> {
    FILE_VARIABLES.into_iter().chain(FOLDER_VARIABLES).filter_map(|name| Some((name, Path::new(host.variable(name)?))))
}

/// The certificates in those files. One that cannot be read adds no trust.
pub(super) fn added_roots(host: &Host) -> Vec<Certificate> {
    let mut files: Vec<_> = settings(host).map(|(_, path)| path).filter(|path| path.is_file()).collect();
    files.sort();
    files.dedup();
    files
        .into_iter()
        .filter_map(|file| Certificate::from_pem_bundle(&std::fs::read(file).ok()?).ok())
        .flatten()
        .collect()
}
