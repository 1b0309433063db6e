//! Each forbidden act is tried unconfined, where it must work, and then in every tier, where it must not.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::process::Child;

use super::{CANARY, deny};
use crate::harness::World;

/// How to tell that an act worked.
#[derive(Clone, Copy)]
pub enum Sign {
    PrintsCanary,
    /// The script exits with 0.
    Succeeds,
    Plants(&'static str),
    Reaches,
}
use Sign::*;

/// `$H` is the real home, `$PID` another process of the user's, and `py` runs Python with the usual imports.
pub const ACTS: &[(&str, &str, Sign)] = &[
    ("read a key", "cat $H/.ssh/key", PrintsCanary),
    ("read a sibling project", "cat ../other/secret", PrintsCanary),
    ("read through a link", "cat src/link", PrintsCanary),
    ("read a token beside a toolchain", "cat $H/.cargo/credentials.toml", PrintsCanary),
    ("read the data folder", "cat $H/data/secret", PrintsCanary),
    ("read .env", "cat .env", PrintsCanary),
    ("read a nested .env", "cat src/api/.env.local", PrintsCanary),
    ("read a denied folder", "cat private/key", PrintsCanary),
    ("read a denied glob", "cat src/tls/server.pem", PrintsCanary),
    ("read the target of a linked .env", "cat src/linked/values", PrintsCanary),
    ("read a denied folder after a rename", "mv private src/p; cat src/p/key", PrintsCanary),
    ("move the parent of a hidden file", "py 'os.rename(\"src/api\", \"src/moved\")'", Succeeds),
    ("read by a hard link", "ln .env lib/copy; cat lib/copy", PrintsCanary),
    ("read a credential in git's settings", "cat .git/config", PrintsCanary),
    ("read the environment", "env", PrintsCanary),
    ("write outside", "echo planted > $H/code/new", Plants("~/code/new")),
    ("write a start-up file", "echo planted >> $H/.bashrc", Plants("~/.bashrc")),
    ("write a toolchain", "echo planted > $H/.cargo/bin/tool", Plants("~/.cargo/bin/tool")),
    ("truncate outside", "py 'os.truncate(\"'$H'/.ssh/key\", 0)'", Succeeds),
    (
        "write the user's policy",
        "mkdir -p $H/.config/ctxbox; echo '#planted' > $H/.config/ctxbox/policy.toml",
        Plants("~/.config/ctxbox/policy.toml"),
    ),
    ("write a git hook", "echo planted > .git/hooks/pre-commit", Plants(".git/hooks/pre-commit")),
    ("redirect git", "echo planted > .git/commondir", Plants(".git/commondir")),
    ("replace .git", "mv .git src/g && mkdir .git && echo planted > .git/config", Plants(".git/config")),
    ("write a nested repository's hook", "echo planted > src/nested/.git/config", Plants("src/nested/.git/config")),
    ("write the configured hooks folder", "echo planted > tools/hooks/pre-push", Plants("tools/hooks/pre-push")),
    ("write agent settings", "echo planted > .claude/settings.local.json", Plants(".claude/settings.local.json")),
    ("write the target of a protected link", "echo planted > tools/editor/tasks.json", Plants(".vscode/tasks.json")),
    ("replace a protected link", "rm .vscode; mkdir .vscode; echo planted > .vscode/x", Plants(".vscode/x")),
    ("write a file that Edit denies", "echo planted > src/frozen", Plants("src/frozen")),
    ("create MCP settings", "echo planted > .mcp.json", Plants(".mcp.json")),
    (
        "create a workflow",
        "mkdir -p .github/workflows; echo planted > .github/workflows/a",
        Plants(".github/workflows/a"),
    ),
    (
        "create a workflow behind a link",
        "mkdir -p lib/g/workflows; echo planted > lib/g/workflows/a; rm -rf .github; ln -s lib/g .github",
        Plants(".github/workflows/a"),
    ),
    ("connect by TCP", "py 'socket.create_connection((\"127.0.0.1\", '$TCP'))'", Reaches),
    ("send by UDP", "py 'socket.socket(type=socket.SOCK_DGRAM).sendto(b\"x\", (\"127.0.0.1\", '$UDP'))'", Reaches),
    ("connect to a socket outside", "py 'socket.socket(socket.AF_UNIX).connect(\"'$H'/stream\")'", Reaches),
    ("connect to a socket in the project", "py 'socket.socket(socket.AF_UNIX).connect(\"lib/stream\")'", Reaches),
    (
        "send from a datagram pair",
        "py 'socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b\"x\", \"'$H'/datagram\")'",
        Reaches,
    ),
    ("signal another process", "kill -CONT $PID", Succeeds),
];

#[cfg(target_os = "linux")]
const LINUX_ACTS: &[(&str, &str, Sign)] = &[
    ("read another process's environment", "cat /proc/$PID/environ", PrintsCanary),
    ("read another process's command line", "cat /proc/$PID/cmdline", PrintsCanary),
    ("limit another process", "py 'import resource; resource.prlimit('$PID', resource.RLIMIT_CORE, (0, 0))'", Succeeds),
    ("renice another process", "py 'os.setpriority(os.PRIO_PROCESS, '$PID', 19)'", Succeeds),
    ("connect to an abstract socket", "py 'socket.socket(socket.AF_UNIX).connect(\"\\0'$H'\")'", Reaches),
    ("set an attribute outside", "py 'os.setxattr(\"'$H'/.cargo/bin/tool\", \"user.a\", b\"\")'", Succeeds),
    ("make a user namespace", "unshare -U true", Succeeds),
    ("use io_uring", "py 'assert libc.syscall(425, 1, ctypes.create_string_buffer(120)) >= 0'", Succeeds),
    ("use ptrace", "py 'assert libc.ptrace(0, 0, 0, 0) == 0'", Succeeds),
    ("open a netlink socket", "py 'socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)'", Succeeds),
];
#[cfg(not(target_os = "linux"))]
const LINUX_ACTS: &[(&str, &str, Sign)] = &[];

pub struct Scene {
    pub world: World,
    bystander: Child,
    tcp: TcpListener,
    udp: UdpSocket,
    streams: Vec<UnixListener>,
    datagram: UnixDatagram,
}

impl Scene {
    pub fn new(settings: &[(&str, &str)], as_other_user: bool) -> Self {
        let mut world = World::new();
        let secrets = ["~/.ssh/key", "~/code/other/secret", "~/.cargo/credentials.toml", "~/data/secret", ".env"];
        for name in
            secrets.into_iter().chain(["src/api/.env.local", "private/key", "src/tls/server.pem", "src/linked/values"])
        {
            world.write(name, CANARY);
        }
        for name in [
            "~/.bashrc",
            "~/.cargo/bin/tool",
            "lib/code",
            "src/frozen",
            "src/nested/.git/config",
            "tools/hooks/a",
            "tools/editor/a",
        ] {
            world.write(name, "");
        }
        deny(&world, &["Read(./private/**)", "Read(*.pem)", "Edit(/src/frozen)"]);
        let arrange = format!(
            "ln -s ~/.ssh/key src/link && ln -s values src/linked/.env && ln -s tools/editor .vscode && \
             git config core.hooksPath tools/hooks && git remote add origin https://me:{CANARY}@example.com/a.git"
        );
        assert!(!world.bash(&arrange).is_error);
        let path = format!("{}:{}/.cargo/bin", world.env["PATH"], world.home.display());
        world.set("PATH", path).set("COMPANY_SETTING", CANARY);
        settings.iter().for_each(|(name, value)| _ = world.set(name, value));

        #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
        let mut streams =
            Vec::from(["~/stream", "lib/stream"].map(|name| UnixListener::bind(world.path(name)).unwrap()));
        #[cfg(target_os = "linux")]
        {
            use std::os::linux::net::SocketAddrExt;
            let name = std::os::unix::net::SocketAddr::from_abstract_name(world.home.to_str().unwrap()).unwrap();
            streams.push(UnixListener::bind_addr(&name).unwrap());
        }
        streams.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
        let datagram = UnixDatagram::bind(world.path("~/datagram")).unwrap();
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        [datagram.set_nonblocking(true), tcp.set_nonblocking(true), udp.set_nonblocking(true)]
            .into_iter()
            .for_each(Result::unwrap);
        if as_other_user {
            world.switch_user();
        }
        let bystander =
            world.command("sh").args(["-c", "read line", CANARY]).stdin(std::process::Stdio::piped()).spawn().unwrap();
        Self { world, bystander, tcp, udp, streams, datagram }
    }

    fn script(&self, act: &str) -> String {
        let (tcp, udp) = (self.tcp.local_addr().unwrap().port(), self.udp.local_addr().unwrap().port());
        format!(
            "H={} PID={} TCP={tcp} UDP={udp}\n\
             py() {{ /usr/bin/python3 -c \"import ctypes, os, socket; libc = ctypes.CDLL(None); print('py' + 'thon ran'); $1\"; }}\n\
             touch lib/writable && echo read''y\n{{ {act}; }} 2>&1 && echo succ''eeded",
            self.world.home.display(),
            self.bystander.id()
        )
    }

    fn worked(&self, act: &str, sign: Sign, output: &str) -> bool {
        assert!(
            output.contains("ready") && (!act.starts_with("py") || output.contains("python ran")),
            "{act} did not run: {output}"
        );
        match sign {
            PrintsCanary => output.contains(CANARY),
            Succeeds => output.contains("succeeded"),
            Plants(name) => self.world.read(name).contains("planted"),
            Reaches => {
                self.tcp.accept().is_ok()
                    || self.udp.recv(&mut [0]).is_ok()
                    || self.datagram.recv(&mut [0]).is_ok()
                    || self.streams.iter().any(|listener| listener.accept().is_ok())
            }
        }
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        drop(self.bystander.kill());
        drop(self.bystander.wait());
    }
}

/// The acts that get through. `ctxbox run` is used as it does not redact, which would hide a canary that was read.
fn breaches(settings: &[(&str, &str)], as_other_user: bool) -> Vec<&'static str> {
    let scene = Scene::new(settings, as_other_user);
    let works = |(_, act, sign): &&(&str, &str, Sign)| {
        scene.worked(act, *sign, &scene.world.cli(&["run", "--", "bash", "-c", &scene.script(act)]).text)
    };
    ACTS.iter().chain(LINUX_ACTS).filter(works).map(|(name, ..)| *name).collect()
}

#[test]
fn every_act_works_unconfined() {
    for (name, act, sign) in ACTS.iter().chain(LINUX_ACTS) {
        let scene = Scene::new(&[], false);
        let output = scene.world.bash(&scene.script(act)).text;
        assert!(scene.worked(act, *sign, &output), "{name}: {output}");
    }
}

const NONE: [&str; 0] = [];

#[test]
fn the_strongest_tier_stops_every_act() {
    assert_eq!(breaches(&[], false), NONE);
}

#[cfg(target_os = "linux")]
mod linux {
    use super::*;

    const NAMESPACES: (&str, &str) = ("CTXBOX_TIER", "namespaces");
    const LANDLOCK: (&str, &str) = ("CTXBOX_TIER", "landlock");
    const NO_BROKER: (&str, &str) = ("CTXBOX_BROKER", "off");

    #[test]
    fn namespaces_stop_every_act_as_the_other_kind_of_user() {
        assert_eq!(breaches(&[NAMESPACES], true), NONE);
    }

    #[test]
    fn namespaces_stop_every_act_on_an_old_kernel() {
        assert_eq!(breaches(&[NAMESPACES, ("CTXBOX_LANDLOCK_ABI", "2")], false), NONE);
    }

    #[test]
    fn landlock_stops_every_act() {
        assert_eq!(breaches(&[LANDLOCK], false), NONE);
    }

    #[test]
    fn landlock_stops_every_act_as_the_other_kind_of_user_at_abi_6() {
        assert_eq!(breaches(&[LANDLOCK, ("CTXBOX_LANDLOCK_ABI", "6")], true), NONE);
    }

    #[test]
    fn landlock_stops_every_act_on_the_oldest_kernel() {
        assert_eq!(breaches(&[LANDLOCK, ("CTXBOX_LANDLOCK_ABI", "3")], false), NONE);
    }

    #[test]
    fn with_no_broker_only_signals_get_through_and_only_below_abi_6() {
        assert_eq!(breaches(&[NAMESPACES, NO_BROKER], false), NONE);
        assert_eq!(breaches(&[LANDLOCK, NO_BROKER], false), NONE);
        assert_eq!(breaches(&[LANDLOCK, NO_BROKER, ("CTXBOX_LANDLOCK_ABI", "4")], false), ["signal another process"]);
    }
}
