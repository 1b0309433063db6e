//! The bearer token.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use ctxbox_policy::host::Host;
use ctxbox_sandbox::paths::real_path;

const MAX_BYTES: usize = 4096;
const ADVISED_BYTES: usize = 16;

/// Only the hash is kept, which also makes a comparison take the same time for every length.
#[derive(Clone)]
pub struct Token([u8; 32]);

impl Token {
    /// The policy hides `CTXBOX_TOKEN` and the file that `CTXBOX_TOKEN_FILE` names from code.
    pub fn find(host: &Host, project_root: &Path) -> anyhow::Result<Self> {
        match (host.variable("CTXBOX_TOKEN"), host.variable("CTXBOX_TOKEN_FILE")) {
            (Some(text), None) => Self::parse(text).context("cannot use CTXBOX_TOKEN"),
            (None, Some(file)) => {
                Self::read(Path::new(file), project_root).with_context(|| format!("cannot use the token file {file}"))
            }
            (Some(_), Some(_)) => bail!("both CTXBOX_TOKEN and a token file are given; keep one"),
            (None, None) => {
                bail!("--http needs a token: set CTXBOX_TOKEN or pass --token-file. `openssl rand -hex 32` makes one")
            }
        }
    }

    fn read(file: &Path, project_root: &Path) -> anyhow::Result<Self> {
        // Hiding it there would not be enough: it could reach git's history, or be a link that code can redirect.
        let is_in_project =
            std::path::absolute(file)?.ancestors().take(2).any(|path| real_path(path).starts_with(project_root));
        ensure!(!is_in_project, "it is in the project, where code runs; move it out");
        let mut text = String::new();
        let limited = File::open(file)?.take(4 * MAX_BYTES as u64);
        encoding_rs_io::DecodeReaderBytes::new(limited).read_to_string(&mut text)?;
        Self::parse(&text)
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let token = text.trim_start_matches('\u{feff}').trim();
        ensure!(!token.is_empty(), "it is empty");
        ensure!(token.len() <= MAX_BYTES, "it has more than {MAX_BYTES} bytes");
        ensure!(token.bytes().all(|byte| byte.is_ascii_graphic()), "a token is one word of printable ASCII");
        if token.len() < ADVISED_BYTES {
            tracing::warn!("the token is short enough to guess; use at least {ADVISED_BYTES} random characters");
        }
        Ok(Self(Sha256::digest(token).into()))
    }

    /// `authorization` is the header's value. RFC 9110, section 11.1: the scheme may be in any letter case.
    pub(super) fn admits(&self, authorization: &[u8]) -> bool {
        authorization.split_at_checked("Bearer ".len()).is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && bool::from(Sha256::digest(given.trim_ascii())[..].ct_eq(&self.0))
        })
    }
}
