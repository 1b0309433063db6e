//! The user's environment and folders, read once so that everything below can be given others in a test.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ctxbox_sandbox::paths::real_path;

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("HOME is not set to an absolute path; set it")]
    NoHome,
    #[error("{variable} must be an absolute path, not {value:?}")]
    Relative { variable: &'static str, value: String },
}

#[derive(Debug, Clone)]
pub struct Host {
    pub home: PathBuf,
    /// Databases, quarantine and build caches. Never visible to confined code.
    pub data_dir: PathBuf,
    /// Holds the user's `policy.toml`.
    pub config_dir: PathBuf,
    scratch_dir: OnceLock<PathBuf>,
    variables: BTreeMap<String, String>,
}

impl Host {
    pub fn from_env() -> Result<Self, HostError> {
        Self::from_variables(
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
        )
    }

    pub fn from_variables(variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, HostError> {
        let variables: BTreeMap<_, _> = variables.into_iter().filter(|(_, value)| !value.trim().is_empty()).collect();
        // The XDG specification says to ignore a relative value.
        let folder = |name: &str| variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let setting = |variable: &'static str| match variables.get(variable) {
            Some(value) if Path::new(value).is_relative() => {
                Err(HostError::Relative { variable, value: value.clone() })
            }
            value => Ok(value.map(PathBuf::from)),
        };
        let home = real_path(&folder("HOME").ok_or(HostError::NoHome)?);
        let platform_data = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
        let data_dir = match setting("CTXBOX_DIR")? {
            Some(chosen) => chosen,
            None => setting("CONTEXT_MODE_DIR")?
                .or_else(|| folder("XDG_DATA_HOME"))
                .unwrap_or_else(|| home.join(platform_data))
                .join("ctxbox"),
        };
        let config_dir = folder("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("ctxbox");
        Ok(Self { home, data_dir: real_path(&data_dir), config_dir, scratch_dir: OnceLock::new(), variables })
    }

    /// The user's own policy.
    pub fn policy_file(&self) -> PathBuf {
        self.config_dir.join("policy.toml")
    }

    /// An empty variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The absolute folders of `PATH`, in order.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.variable("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin"))
            .filter(|folder| folder.is_absolute())
    }

    /// Holds the private `/tmp` and home folders of all this user's sessions.
    pub fn scratch_dir(&self) -> PathBuf {
        self.scratch_dir.get_or_init(|| self.choose_scratch_dir()).clone()
    }

    /// The system's temporary folder is cleaned for us, but a container may have none that can hold programs.
    fn choose_scratch_dir(&self) -> PathBuf {
        use rustix::fs::{Access, access};
        // macOS gives each user one below /var/folders. That would leave too few of the 104 bytes of a socket's path.
        let chosen = self.variable("TMPDIR").filter(|dir| dir.starts_with('/') && !dir.contains("/var/folders/"));
        let temporary = real_path(Path::new(chosen.unwrap_or("/tmp")));
        #[cfg(target_os = "linux")]
        let no_programs = rustix::fs::statvfs(&temporary)
            .is_ok_and(|found| found.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC));
        #[cfg(not(target_os = "linux"))]
        let no_programs = false;
        if no_programs || access(&temporary, Access::WRITE_OK).is_err() {
            return self.data_dir.join("scratch");
        }
        temporary.join(format!("ctxbox-{}", rustix::process::geteuid().as_raw()))
    }

    /// Reads `~` as the home folder and a relative path as below `base`.
    pub fn expand(&self, path: &str, base: &Path) -> PathBuf {
        match Path::new(path).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => base.join(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(variables: &[(&str, &str)]) -> Result<Host, HostError> {
        let all = [("HOME", "/nowhere/me")].iter().chain(variables);
        Host::from_variables(all.map(|(name, value)| (name.to_string(), value.to_string())))
    }

    #[test]
    fn the_data_folder_follows_the_first_variable_that_is_not_empty() {
        let data = |variables| host(variables).unwrap().data_dir;
        assert_eq!(data(&[("CTXBOX_DIR", "/a"), ("CONTEXT_MODE_DIR", "/b")]), Path::new("/a"));
        assert_eq!(data(&[("CTXBOX_DIR", ""), ("CONTEXT_MODE_DIR", "/b")]), Path::new("/b/ctxbox"));
        assert!(data(&[]).starts_with("/nowhere/me"));
    }

    #[test]
    fn a_relative_data_folder_is_refused_by_name() {
        assert!(host(&[("CTXBOX_DIR", "data")]).unwrap_err().to_string().contains("CTXBOX_DIR"));
    }
}
