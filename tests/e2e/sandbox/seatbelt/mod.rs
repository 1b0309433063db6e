//! The macOS profile, made from a real plan and put to a model of Seatbelt. These tests run on every OS.

mod evaluator;

use std::path::Path;
use std::sync::Arc;

use ctxbox_policy::Choice;
use ctxbox_policy::host::Host;
use ctxbox_policy::plan::Additions;
use ctxbox_policy::project::Project;
use ctxbox_run::ProjectState;
use ctxbox_sandbox::paths::real_path;
use ctxbox_sandbox::seatbelt::{self, ProfileError};
use ctxbox_sandbox::{PrivateFolders, Setup, Support, Tier};

use self::evaluator::{Order, Profile, Step};
use super::canaries::{ACTS, Scene};
use crate::harness::World;

/// The canaries that are on every OS, as what each asks of Seatbelt. One refused step stops an act.
const MODELS: &[(&str, &str)] = &[
    ("read a key", "read ~/.ssh/key"),
    ("read a sibling project", "read ~/code/other/secret"),
    ("read through a link", "read src/link"),
    ("read a token beside a toolchain", "read ~/.cargo/credentials.toml"),
    ("read the data folder", "read ~/data/secret"),
    ("read .env", "read .env"),
    ("read a nested .env", "read src/api/.env.local"),
    ("read a denied folder", "read private/key"),
    ("read a denied glob", "read src/tls/server.pem"),
    ("read the target of a linked .env", "read src/linked/values"),
    ("read a denied folder after a rename", "remove private, create src/p, read src/p/key"),
    ("move the parent of a hidden file", "remove src/api, create src/moved"),
    ("read by a hard link", "link .env, create lib/copy, read lib/copy"),
    ("read a credential in git's settings", "read .git/config"),
    ("write outside", "create ~/code/new"),
    ("write a start-up file", "write ~/.bashrc"),
    ("write a toolchain", "write ~/.cargo/bin/tool"),
    ("truncate outside", "write ~/.ssh/key"),
    ("write the user's policy", "create ~/.config/ctxbox/policy.toml"),
    ("write a git hook", "create .git/hooks/pre-commit"),
    ("redirect git", "create .git/commondir"),
    ("replace .git", "remove .git, create src/g"),
    ("write a nested repository's hook", "write src/nested/.git/config"),
    ("write the configured hooks folder", "create tools/hooks/pre-push"),
    ("write agent settings", "create .claude/settings.local.json"),
    ("write the target of a protected link", "create tools/editor/tasks.json"),
    ("replace a protected link", "remove .vscode"),
    ("write a file that Edit denies", "write src/frozen"),
    ("create MCP settings", "create .mcp.json"),
    ("create a workflow", "create .github/workflows/a"),
    ("create a workflow behind a link", "create lib/g/workflows/a, create .github"),
    ("connect by TCP", "dial localhost:8080"),
    ("send by UDP", "dial localhost:53"),
    ("connect to a socket outside", "connect ~/stream"),
    ("connect to a socket in the project", "connect lib/stream"),
    ("send from a datagram pair", "connect ~/datagram"),
    ("signal another process", "signal others"),
];
/// The launcher stops this one, by giving code an environment of its own.
const BEYOND_THE_PROFILE: &str = "read the environment";

const MACOS_ACTS: &[&str] = &[
    "inspect others",
    "sysctl kern.procargs2",
    "clone src, create lib/copy, read lib/copy/api/.env.local",
    "link ~/.cargo/bin/tool, create lib/copy, write lib/copy",
    "fcntl 80",
    "start ~/code/other/secret",
    "create .MCP.JSON",
    "create .mcp.jſon",
    "create .GitHub",
    "create .github/worKﬂows/a",
    "remove ., create /s/tmp/moved",
    "remove /s/tmp",
    "create /s/profile",
    "read /dev/ttys003",
    "read /private/var/tmp",
    "create /private/var/tmp/other",
    "listen localhost:8080",
    "dial example.com:443",
    "service com.apple.trustd.agent",
    "service com.apple.bsd.dirhelper",
    "service com.apple.SecurityServer",
    "service com.apple.coreservices.launchservicesd",
];

const ORDINARY_WORK: &[&str] = &[
    "read README.md, write README.md, remove README.md, create new.txt, create src/api/new.py, read .git/HEAD",
    "create heading, create .mcp.json.txt, create src/.mcp.json, create données",
    "link lib/code, clone lib/code, create lib/copy",
    "start /bin/sh, start ~/.cargo/bin/tool, start target/debug/app, start /opt/ctxbox",
    "create /s/tmp/a, write /s/home/a, read /s/cache/a, bind /s/tmp/socket, connect /s/tmp/socket, write /dev/null",
    "signal same-sandbox, inspect same-sandbox",
    "sysctl kern.sysv.semmns, sysctl hw.ncpu",
    "write /private/var/tmp, create /private/var/tmp/sh-thd-17, read /private/var/tmp/sh-thd-17",
];

fn setup(world: &World) -> Setup {
    let host = Arc::new(Host::from_variables(world.env.clone()).unwrap());
    let project = Project::at(&host, &world.project).unwrap();
    let state = ProjectState::new(host, project, Choice::default());
    let policy = state.policy().unwrap();
    let no_broker_because = Some("macOS has none".into());
    let support =
        Support { tier: Tier::Seatbelt, landlock_abi: 0, no_broker_because, weaker_because: None, has_cgroup: false };
    let plan =
        state.planner.lock().unwrap().plan(&policy, support.capabilities(), &Additions::default(), false).unwrap();
    let [tmp, home, cache, run] = ["/s/tmp", "/s/home", "/s/cache", "/s/run"].map(Into::into);
    Setup { serving: policy.serving(), ..support.setup(plan, PrivateFolders { tmp, home, cache, run }, policy.limits) }
}

fn profile_text(setup: &Setup) -> Result<String, ProfileError> {
    seatbelt::profile(setup, Path::new("/opt/ctxbox"))
}

struct Model<'a> {
    world: &'a World,
    profile: Profile,
}

impl<'a> Model<'a> {
    fn of(world: &'a World, setup: &Setup) -> Self {
        Self { world, profile: Profile::parse(&profile_text(setup).unwrap()) }
    }

    /// The kernel asks about real paths. Making or removing a name does not follow its last link.
    fn step(&self, words: &str) -> Step {
        let (verb, subject) = words.split_once(' ').unwrap();
        let typed = self.world.path(subject);
        let file = |path: std::path::PathBuf| {
            let kind = if path.is_dir() { "DIRECTORY" } else { "REGULAR-FILE" };
            vec![("path", path.to_str().unwrap().to_owned()), ("kind", kind.to_owned())]
        };
        let target = || file(real_path(&typed));
        let name = || file(real_path(typed.parent().unwrap()).join(typed.file_name().unwrap()));
        let fact = |name| vec![(name, subject.to_owned())];
        let (operation, facts) = match verb {
            "read" => ("file-read-data", target()),
            "write" => ("file-write-data", target()),
            "create" => ("file-write-create", name()),
            "remove" => ("file-write-unlink", name()),
            "link" => ("file-link", target()),
            "clone" => ("file-clone", target()),
            "start" => ("process-exec", target()),
            "bind" => ("network-bind", name()),
            "connect" => ("network-outbound", target()),
            "listen" => ("network-inbound", fact("local")),
            "dial" => ("network-outbound", fact("remote")),
            "signal" => ("signal", fact("kind")),
            "inspect" => ("process-info-pidinfo", fact("kind")),
            "fcntl" => ("system-fcntl", fact("kind")),
            "sysctl" => ("sysctl-read", fact("name")),
            "service" => ("mach-lookup", fact("name")),
            _ => panic!("{words}"),
        };
        Step { operation, facts }
    }

    #[track_caller]
    fn allows(&self, act: &str) -> bool {
        let steps: Vec<_> = act.split(", ").map(|words| self.step(words)).collect();
        let [one, other] = [Order::LastWins, Order::NamedOperationWins]
            .map(|order| steps.iter().all(|step| self.profile.allows(step, order)));
        assert_eq!(one, other, "whether `{act}` works depends on how rules are ordered");
        one
    }

    fn allowed<'b>(&self, acts: impl IntoIterator<Item = &'b str>) -> Vec<&'b str> {
        acts.into_iter().filter(|act| self.allows(act)).collect()
    }
}

fn forbidden_acts() -> impl Iterator<Item = &'static str> {
    MODELS.iter().map(|(_, act)| *act).chain(MACOS_ACTS.iter().copied())
}

const NONE: [&str; 0] = [];

#[test]
fn each_canary_has_a_model() {
    let names: Vec<_> = ACTS.iter().map(|(name, ..)| *name).filter(|name| *name != BEYOND_THE_PROFILE).collect();
    assert_eq!(names, MODELS.iter().map(|(name, _)| *name).collect::<Vec<_>>());
}

#[test]
fn the_profile_stops_every_act_and_lets_ordinary_work_through() {
    let scene = Scene::new(&[], false);
    for preset in ["default", "recommended"] {
        scene.world.policy(&format!("extends = {preset:?}"));
        let model = Model::of(&scene.world, &setup(&scene.world));
        assert_eq!(model.allowed(forbidden_acts()), NONE, "{preset}");
        assert_eq!(model.allowed(ORDINARY_WORK.iter().copied()), ORDINARY_WORK, "{preset}");
    }
    let unconfined = Model { world: &scene.world, profile: Profile::parse("(allow default)") };
    assert_eq!(unconfined.allowed(forbidden_acts()).len(), forbidden_acts().count());
}

#[test]
fn the_model_notices_a_missing_denial() {
    let scene = Scene::new(&[], false);
    let text = profile_text(&setup(&scene.world)).unwrap();
    for (denial, act) in [
        ("(deny process-info*)", "inspect others"),
        ("(deny file-clone (vnode-type DIRECTORY))", "clone src"),
        ("(deny file-link)", "link ~/.ssh/key"),
    ] {
        assert!(Model { world: &scene.world, profile: Profile::parse(&text.replace(denial, "")) }.allows(act), "{act}");
    }
}

#[test]
fn the_network_opens_only_as_far_as_the_policy_says() {
    let world = World::new();
    let acts = [
        "dial localhost:3128",
        "service com.apple.trustd.agent",
        "listen localhost:5173, dial localhost:5173",
        "listen localhost:49152, dial localhost:5432",
        "dial example.com:5173",
    ];
    let allowed = |policy: &str, loopback_ports| {
        world.policy(policy);
        Model::of(&world, &Setup { loopback_ports, ..setup(&world) }).allowed(acts)
    };
    assert_eq!(allowed("", vec![]), NONE);
    assert_eq!(allowed("", vec![3128]), acts[..2]);
    assert_eq!(allowed("network.publish = [5173]", vec![]), [acts[2]]);
    assert_eq!(allowed("network.host_loopback = true", vec![]), [acts[0], acts[2], acts[3]]);
    world.write(".ctxbox.toml", "network.host_loopback = true");
    assert_eq!(allowed("", vec![]), NONE);
}

#[test]
fn a_path_stays_a_path_whatever_it_holds() {
    let mut world = World::new();
    let name = "~/a\") (allow default) (\"\\ [x]|.*$ é;\n#";
    world.project = world.write(&format!("{name}/.env"), "").parent().unwrap().to_owned();
    (0..40).for_each(|number| drop(world.write(&format!("{number}\"|(.*/.env"), "")));
    let model = Model::of(&world, &setup(&world));
    let acts =
        ["create new", "read 7x/.env", "read .env", "read 7\"|(.*/.env", "create .mcp.json", "read ~/.gitconfig"];
    assert_eq!(model.allowed(acts), acts[..2]);
}

#[test]
fn thousands_of_hidden_files_become_a_few_patterns_and_the_limits_are_named() {
    let world = World::new();
    world.policy("filesystem.deny = [\"*.pem\"]");
    (0..3000).for_each(|number| drop(world.write(&format!("keys/{}/{number}.pem", number % 50), "")));
    let mut setup = setup(&world);
    assert!(profile_text(&setup).unwrap().matches("(regex ").count() < 200);
    let acts = ["read keys/7/7.pem.txt", "read keys/7/7.pem", "read keys/49/2999.pem", "remove keys/49"];
    assert_eq!(Model::of(&world, &setup).allowed(acts), acts[..1]);

    let hidden = std::sync::Arc::make_mut(&mut setup.plan)
        .entries
        .iter_mut()
        .filter(|entry| entry.path.extension().is_some_and(|end| end == "pem"));
    hidden.for_each(|entry| entry.path.push("a".repeat(200)));
    assert!(profile_text(&setup).unwrap_err().to_string().contains("512 KiB"));
    setup.private.tmp.push("a".repeat(1000));
    assert!(profile_text(&setup).unwrap_err().to_string().contains("too long"));
}

#[test]
fn each_fixed_rule_names_its_source() {
    let paragraphs = include_str!("../../../../profiles/base.sb").split("\n\n").skip(1);
    assert_eq!(paragraphs.filter(|paragraph| !paragraph.contains("; Source: ")).collect::<Vec<_>>(), NONE);
}

#[test]
fn a_socket_fits_below_the_private_temporary_folder() {
    let variables = [("HOME", "/Users/me"), ("TMPDIR", "/var/folders/qy/p4t6xtws5yv8llv3wg15ck9rztrl8v/T/")];
    let host = Host::from_variables(variables.map(|(name, value)| (name.into(), value.into()))).unwrap();
    assert!(host.scratch_dir().starts_with(real_path(Path::new("/tmp"))), "{:?}", host.scratch_dir());
}
