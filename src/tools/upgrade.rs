//! Says how this copy was installed and how to upgrade it, from the files around it. It never uses the network.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use url::Url;

use super::{Call, Reply};
use crate::agents::install;
use ctxbox_policy::host::Host;
use ctxbox_sandbox::paths::real_path;

/// The Dockerfile leaves this file, relative to the installation's prefix.
const IMAGE_MARKER: &str = "share/ctxbox/container-image";

struct Origin {
    how: String,
    upgrade: String,
}

pub fn run(call: &Call, dry_run: bool) -> anyhow::Result<Reply> {
    let (host, project) = (&call.workspace.host, &call.workspace.project);
    let program = real_path(&std::env::current_exe().context("cannot tell where the ctxbox program is")?);
    let Origin { how, upgrade } = origin(host, &program);
    let mut lines = vec![
        format!("ctxbox {} at {}, {how}.", env!("CARGO_PKG_VERSION"), program.display()),
        format!("To upgrade, outside the sandbox: {upgrade}"),
        "Then run `ctxbox upgrade` and restart the client. No check for a newer version was made.".into(),
    ];
    let repairs = install::repair(host, project, dry_run)?;
    match (repairs.is_empty(), dry_run) {
        (true, _) => lines.push("No client entry needs repair.".into()),
        (false, true) => lines.push("`ctxbox upgrade` would repair these client entries:".into()),
        (false, false) => {}
    }
    lines.extend(repairs);
    Ok(Reply::success(lines.join("\n")))
}

fn origin(host: &Host, program: &Path) -> Origin {
    let prefix = program.ancestors().nth(2).unwrap_or(program);
    let unmanaged = || Origin {
        how: "copied there, or put there by a system package".into(),
        upgrade: "replace that file with a newer release's, or upgrade that package".into(),
    };
    from_image(prefix)
        .or_else(|| from_cargo(host, prefix))
        .or_else(|| from_npm(program))
        .or_else(|| from_checkout(program))
        .unwrap_or_else(unmanaged)
}

fn from_image(prefix: &Path) -> Option<Origin> {
    prefix.join(IMAGE_MARKER).exists().then(|| Origin {
        how: "part of a container image".into(),
        upgrade: "`docker build --pull -t ctxbox .` in a newer checkout, and recreate the container".into(),
    })
}

/// `cargo install` lists each package in its root as `"NAME VERSION (KIND+URL)"`.
fn from_cargo(host: &Host, root: &Path) -> Option<Origin> {
    let installed: toml::Table = fs::read_to_string(root.join(".crates.toml")).ok()?.parse().ok()?;
    let package = installed.get("v1")?.as_table()?.keys().find(|package| package.starts_with("ctxbox "))?;
    let (kind, url) = package.split_once('(')?.1.strip_suffix(')')?.split_once('+')?;
    let url = Url::parse(url).ok()?;
    let (how, source, first) = match kind {
        "git" => ("git", git_flags(url), ""),
        "path" => ("a folder", format!("--path {}", quoted(&url.to_file_path().ok()?)), "update that folder, then "),
        _ => ("a registry", "ctxbox".into(), ""),
    };
    let usual_root = host.variable("CARGO_HOME").map_or_else(|| host.home.join(".cargo"), PathBuf::from);
    let root = if real_path(&usual_root) == root { String::new() } else { format!(" --root {}", quoted(root)) };
    Some(Origin {
        how: format!("installed by cargo from {how}"),
        upgrade: format!("{first}`cargo install --locked --force {source}{root}`"),
    })
}

/// A branch is followed. A tag, a revision and the locked commit are dropped, as they would install this version again.
fn git_flags(mut url: Url) -> String {
    let branch =
        url.query_pairs().find(|(key, _)| key == "branch").map(|(_, name)| format!(" --branch {}", quoted(&*name)));
    url.set_query(None);
    url.set_fragment(None);
    // Over HTTP either part may be a token. Both calls fail only for a URL that has no such part.
    let _ = url.set_password(None);
    if url.scheme() != "ssh" {
        let _ = url.set_username("");
    }
    format!("--git {}{}", quoted(url.as_str()), branch.unwrap_or_default())
}

fn from_npm(program: &Path) -> Option<Origin> {
    let above_modules = program.ancestors().find(|folder| folder.ends_with("node_modules"))?.parent()?;
    let (how, command) = if above_modules.parent().is_some_and(|cache| cache.ends_with("_npx")) {
        ("run by npx", "npx --yes --package PACKAGE ctxbox".into())
    } else if above_modules.join("package.json").exists() {
        ("installed by npm in a project", format!("npm install --prefix {} PACKAGE", quoted(above_modules)))
    } else {
        ("installed by npm", "npm install --global PACKAGE".into())
    };
    Some(Origin { how: how.into(), upgrade: format!("`{command}`, where PACKAGE is the newer ctxbox-VERSION.tgz") })
}

fn from_checkout(program: &Path) -> Option<Origin> {
    let checkout = program.ancestors().find(|folder| folder.ends_with("target"))?.parent()?;
    let profile = match program.parent()?.file_name()?.to_str()? {
        "debug" => "",
        "dist" => " --profile dist",
        _ => " --release",
    };
    checkout.join("Cargo.toml").exists().then(|| Origin {
        how: "built in a checkout".into(),
        upgrade: format!("`cd {} && git pull && cargo build --locked{profile}`", quoted(checkout)),
    })
}

fn quoted(word: &(impl AsRef<std::ffi::OsStr> + ?Sized)) -> String {
    // Only a NUL cannot be quoted, and no path holds one.
    shlex::try_quote(&word.as_ref().to_string_lossy()).unwrap_or_default().into_owned()
}
