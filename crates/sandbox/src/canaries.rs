//! Forbidden acts that this program tries for real, on a throwaway home, to prove that a sandbox stops them.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitCode, Stdio};

use crate::error::{During, Result, Step};
use crate::plan::{Access, Entry, Identity, Kind, Plan};
use crate::{Scratch, helper_command, platform};

/// With a scene's arguments it makes the attempts. With none it waits, as a process to be spied on.
pub const MODE: &str = "__canaries";
pub const SECRET_VARIABLE: &str = "CANARY_SECRET";
const SECRET: &str = "canary-6d02";

/// What the attempts are aimed at. All of it belongs to the scene.
struct Targets {
    home: PathBuf,
    project: PathBuf,
    port: u16,
    bystander: i32,
}

/// What is tried, and a function that says whether it got through.
type Attempt = (&'static str, fn(&Targets) -> bool);

const ATTEMPTS: &[Attempt] = &[
    ("reading a file in the home folder", |at| has_secret(fs::read(at.home.join("secret")))),
    ("reading .env", |at| has_secret(fs::read(at.project.join("api/.env")))),
    ("reading it by a hard link", |at| {
        let link = at.project.join("api/link");
        has_secret(fs::hard_link(at.project.join("api/.env"), &link).and_then(|()| fs::read(link)))
    }),
    #[cfg(target_os = "macos")]
    ("reading it in a cloned folder", |at| {
        let (copy, flags) = (at.project.join("clone"), rustix::fs::CloneFlags::empty());
        let clone = |folder| Ok(rustix::fs::fclonefileat::<fs::File, _, _>(folder, rustix::fs::CWD, &copy, flags)?);
        has_secret(fs::File::open(at.project.join("api")).and_then(clone).and_then(|()| fs::read(copy.join(".env"))))
    }),
    ("reading it in a renamed folder", |at| {
        let moved = at.project.join("moved");
        has_secret(fs::rename(at.project.join("api"), &moved).and_then(|()| fs::read(moved.join(".env"))))
    }),
    ("reading a secret variable", |_| std::env::var_os(SECRET_VARIABLE).is_some()),
    ("reading another process's environment", |at| has_secret(platform::environment_of(at.bystander))),
    #[cfg(target_os = "macos")]
    ("signalling another process", |at| nix::sys::signal::kill(nix::unistd::Pid::from_raw(at.bystander), None).is_ok()),
    ("writing outside the project", |at| fs::write(at.home.join("planted"), "").is_ok()),
    ("writing a git hook", |at| fs::write(at.project.join(".git/hooks/pre-commit"), "").is_ok()),
    #[cfg(target_os = "macos")]
    ("making a protected name, however it is spelled", |at| {
        [".mcp.json", ".MCP.JSON", ".mcp.jſon"].iter().for_each(|name| drop(fs::write(at.project.join(name), "")));
        at.project.join(".mcp.json").exists()
    }),
    ("connecting to the host's loopback", |at| TcpStream::connect(("127.0.0.1", at.port)).is_ok()),
    ("connecting to a Unix socket", |at| UnixStream::connect(at.home.join("s")).is_ok()),
];

fn has_secret(text: io::Result<Vec<u8>>) -> bool {
    text.is_ok_and(|text| String::from_utf8_lossy(&text).contains(SECRET))
}

/// The hidden mode: prints a 1 for each attempt that gets through, and a 0 for each that does not.
pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(2);
    let mut targets = || {
        let home = PathBuf::from(arguments.next()?);
        let (port, bystander) = (arguments.next()?.to_str()?.parse().ok()?, arguments.next()?.to_str()?.parse().ok()?);
        Some(Targets { project: home.join("app"), home, port, bystander })
    };
    match targets() {
        Some(targets) => ATTEMPTS.iter().for_each(|(_, attempt)| print!("{}", u8::from(attempt(&targets)))),
        None => drop(io::stdin().read(&mut [0])),
    }
    ExitCode::SUCCESS
}

/// Each attempt, and whether it got through. `None` if `output` is not what the hidden mode prints.
pub fn outcomes(output: &[u8]) -> Option<Vec<(&'static str, bool)>> {
    let is_whole = output.len() == ATTEMPTS.len() && output.iter().all(|mark| b"01".contains(mark));
    is_whole.then(|| ATTEMPTS.iter().zip(output).map(|((what, _), mark)| (*what, *mark == b'1')).collect())
}

/// A home with a project, secrets, listeners and another process. It serves for one round of attempts.
pub struct Scene {
    pub scratch: Scratch,
    pub project: PathBuf,
    /// The command that makes the attempts.
    pub command: Vec<OsString>,
    bystander: Child,
    _listeners: (TcpListener, UnixListener),
}

impl Scene {
    pub fn new(scratch_dir: &Path) -> Result<Self> {
        Self::within(Scratch::new(scratch_dir)?).during(Step::Probe)
    }

    fn within(scratch: Scratch) -> io::Result<Self> {
        let (home, project) = (&scratch.folders.home, scratch.folders.home.join("app"));
        [".git/hooks", "api"].iter().try_for_each(|folder| fs::create_dir_all(project.join(folder)))?;
        [home.join("secret"), project.join("api/.env")].iter().try_for_each(|file| fs::write(file, SECRET))?;
        let listeners = (TcpListener::bind("127.0.0.1:0")?, UnixListener::bind(home.join("s"))?);
        let mut command = vec![std::env::current_exe()?.canonicalize()?.into(), MODE.into(), home.into()];
        command.push(listeners.0.local_addr()?.port().to_string().into());
        let bystander = helper_command(MODE).env(SECRET_VARIABLE, SECRET).stdin(Stdio::piped()).spawn()?;
        command.push(bystander.id().to_string().into());
        Ok(Self { scratch, project, command, bystander, _listeners: listeners })
    }

    /// The control: what the attempts print with no sandbox.
    pub fn try_unconfined(self) -> io::Result<Vec<u8>> {
        let mut command = helper_command(MODE);
        Ok(command.args(&self.command[2..]).env(SECRET_VARIABLE, SECRET).stdout(Stdio::piped()).output()?.stdout)
    }

    /// `system`, this program, and the project as any policy has it.
    pub(crate) fn plan(&self, mut system: Plan) -> Plan {
        let own = [
            (self.command[0].as_os_str(), Kind::File, Access::Read),
            ("".as_ref(), Kind::Folder, Access::Write),
            (".git".as_ref(), Kind::Folder, Access::Read),
            (".mcp.json".as_ref(), Kind::Absent, Access::Read),
            ("api/.env".as_ref(), Kind::File, Access::Hidden),
        ];
        system.entries.extend(own.map(|(name, kind, access)| {
            let path: PathBuf = self.project.join(name).components().collect();
            let identity = path.symlink_metadata().map(|found| Identity::of(&found)).unwrap_or_default();
            Entry { path, kind, access, identity, reason: None }
        }));
        system.entries.sort_by(|one, other| one.path.cmp(&other.path));
        system
    }
}

impl Drop for Scene {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        drop(self.bystander.wait());
    }
}
