//! The path by which a client starts ctxbox. Clients run it unconfined, so it must be one that code cannot supply.

use std::io;
use std::path::{Path, PathBuf};

use super::InstallError;
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;
use ctxbox_policy::{Choice, Policy, Sources};
use ctxbox_sandbox::paths::real_path;

/// Where code can put a program, as far as can be told from one project.
pub struct Reach {
    /// The project, and each repository around it.
    projects: Vec<PathBuf>,
    policy: Option<Policy>,
}

impl Reach {
    pub fn of(host: &Host, project: &Project) -> Self {
        let around = project.root.ancestors().take_while(|folder| !host.home.starts_with(folder));
        let projects = around.filter(|folder| *folder == project.root || folder.join(".git").exists());
        // No code runs under a policy that cannot be read, nor in the home folder.
        let sources = Sources::read(host, project, &Choice::default()).ok();
        let policy = sources.and_then(|sources| Policy::merge(&host.clone().into(), &project.root, &sources).ok());
        let policy = policy.filter(|_| !host.home.starts_with(&project.root));
        Self { projects: projects.map(Path::to_owned).collect(), policy }
    }

    /// Whether code could decide what `program` starts. A bare name is looked up on whatever `PATH` the client has.
    pub fn covers(&self, program: &Path) -> bool {
        let Some(folder) = program.parent().filter(|_| program.is_absolute()) else { return true };
        let is_packages = folder.with_file_name("pyvenv.cfg").exists() || folder.ends_with("node_modules/.bin");
        // A download that is run in the folder it was unpacked to makes that the project. There the sandbox protects it.
        let is_unpacked_here = |project: &Path| program.parent() == Some(project) && !program.is_symlink();
        let in_project = |path: &Path| self.projects.iter().any(|top| path.starts_with(top) && !is_unpacked_here(top));
        let is_granted = |path: &Path| {
            let is_outside = !self.projects.iter().any(|top| path.starts_with(top));
            is_outside && self.policy.as_ref().is_some_and(|policy| policy.why_writable(path).is_ok())
        };
        let real_folder = real_path(folder);
        let spellings = [program.to_owned(), real_folder.join("ctxbox"), real_path(program)];
        is_packages || spellings.iter().any(|path| in_project(path) || is_granted(path))
    }

    /// A link on `PATH` outlives an upgrade that moves the file behind it, so it comes before the file itself.
    pub fn program(&self, host: &Host) -> Result<String, InstallError> {
        let running = running()?;
        let links = host.search_path().map(|folder| folder.join("ctxbox")).filter(|path| real_path(path) == running);
        let safe = links.chain([running.clone()]).find(|path| !self.covers(path));
        text(safe.ok_or(InstallError::InReach(running))?)
    }
}

/// This program's own file, for a job that writes no entry.
pub fn own_path() -> Result<String, InstallError> {
    text(running()?)
}

fn running() -> Result<PathBuf, InstallError> {
    Ok(real_path(&std::env::current_exe().map_err(InstallError::Program)?))
}

fn text(path: PathBuf) -> Result<String, InstallError> {
    path.into_os_string().into_string().map_err(|_| InstallError::Program(io::Error::other("its path is not UTF-8")))
}
