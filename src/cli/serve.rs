//! The MCP server, on standard input and output or over HTTP.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, value_parser};
use hyper::http::uri::Authority;

use super::Options;
use crate::mcp::{http, stdio};
use crate::tools::Workspaces;
use ctxbox_policy::host::Host;

#[derive(Args, Default)]
#[command(next_help_heading = "HTTP")]
pub struct Serve {
    /// Serve streamable HTTP at /mcp on HOST:PORT, or on a port of 127.0.0.1; needs CTXBOX_TOKEN or a token file
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Read the token from this file, outside the project [env: CTXBOX_TOKEN_FILE]
    #[arg(long, requires = "http", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A name or address by which clients reach the server, beside loopback; may be repeated
    #[arg(long, requires = "http", value_name = "HOST")]
    http_host: Vec<Authority>,
    /// An Origin to accept, beside the server's own; may be repeated
    #[arg(long, requires = "http", value_name = "URL", value_parser = origin)]
    http_origin: Vec<String>,
    /// How many sessions may be open
    #[arg(long, requires = "http", value_name = "N", default_value_t = 128, value_parser = value_parser!(u32).range(1..=4096))]
    max_sessions: u32,
    /// End a session, with its jobs, after this long with no client
    #[arg(long, requires = "http", value_name = "SECONDS", default_value_t = 1800, value_parser = value_parser!(u32).range(1..))]
    idle_timeout: u32,
    /// How long calls in flight may go on after SIGTERM
    #[arg(long, requires = "http", value_name = "SECONDS", default_value_t = 20)]
    drain_timeout: u32,
}

impl Serve {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let workspaces = Workspaces::new(self.host()?, options.project.clone(), options.choice());
        let Some(address) = self.http else {
            return stdio::serve(workspaces).map(|()| ExitCode::SUCCESS);
        };
        // Nobody reads a service's replies at start-up, so a bad project or policy stops it here.
        let workspace = workspaces.find(None)?;
        workspace.policy()?;
        let settings = http::Settings {
            address,
            token: http::Token::find(&workspaces.host, &workspace.project.root)?,
            hosts: self.http_host.iter().map(Authority::to_string).collect(),
            origins: self.http_origin,
            max_sessions: self.max_sessions,
            idle_timeout: Duration::from_secs(self.idle_timeout.into()),
            drain_timeout: Duration::from_secs(self.drain_timeout.into()),
        };
        http::serve(workspaces, settings).map(|()| ExitCode::SUCCESS)
    }

    /// The flag becomes its variable, which is where the policy looks for the file to hide.
    fn host(&self) -> anyhow::Result<Host> {
        let host = Host::from_env()?;
        let Some(file) = &self.token_file else { return Ok(host) };
        let file = file.to_str().ok_or_else(|| anyhow::anyhow!("the token file's path is not UTF-8"))?;
        let variables = host.variables().chain([("CTXBOX_TOKEN_FILE", file)]);
        Ok(Host::from_variables(variables.map(|(name, value)| (name.into(), value.into())))?)
    }
}

/// Spells out the port, as rmcp takes an origin with none to mean every port.
fn origin(written: &str) -> Result<String, &'static str> {
    let url = url::Url::parse(written).ok().filter(url::Url::has_host).ok_or("expected SCHEME://HOST[:PORT]")?;
    let port = url.port_or_known_default().map_or("*".into(), |port| port.to_string());
    Ok(format!("{}://{}:{port}", url.scheme(), url.host_str().unwrap_or_default()))
}
