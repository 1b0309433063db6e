//! Choosing a tier by a real probe, and what the `landlock` tier still lets code do.

use std::collections::BTreeMap;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::Value;

use super::landlock_world;
use crate::harness::World;

/// Runs `test` on a thread whose children get EPERM for these calls, as in a container.
fn refusing(calls: &[i64], test: impl FnOnce() + Send) {
    let rules: BTreeMap<_, _> = calls.iter().map(|call| (*call, Vec::new())).collect();
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(1), architecture).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            test();
        });
    });
}

fn tier(world: &World) -> Value {
    let report: Value = serde_json::from_slice(&world.ctxbox(&["doctor", "--json"]).output().unwrap().stdout).unwrap();
    assert_eq!(report["ok"], true, "{report:#}");
    report["tier"].clone()
}

#[test]
fn a_failure_at_any_step_of_the_full_tier_selects_landlock() {
    let world = World::new();
    assert_eq!(tier(&world), "namespaces");
    for call in [libc::SYS_unshare, libc::SYS_pivot_root] {
        refusing(&[call], || {
            assert_eq!(tier(&world), "landlock");
            assert_eq!(world.server().shell("echo hi").text, "hi\n");
            world.cli(&["doctor"]).holds("tier landlock").holds("this tier cannot stop");
        });
    }
}

/// As in WSL2.
#[test]
fn landlock_is_found_without_the_kernels_list_of_security_modules() {
    let mut world = landlock_world();
    let hide = "mount -t tmpfs none /sys/kernel && exec \"$@\"";
    world.launcher.splice(..0, ["unshare", "-rm", "sh", "-c", hide, "sh"].map(String::from));
    assert_eq!(tier(&world), "landlock");
    assert_eq!(world.server().shell("echo hi").text, "hi\n");
}

#[test]
fn with_no_tier_nothing_runs_and_the_remedy_is_named() {
    let world = World::new();
    for (call, remedy) in [(libc::SYS_landlock_create_ruleset, "lsm="), (libc::SYS_seccomp, "seccomp filters")] {
        refusing(&[libc::SYS_unshare, call], || {
            assert!(world.server().shell("echo > README.md").holds("nothing was run").holds(remedy).is_error);
            assert_eq!(world.ctxbox(&["run", "--", "true"]).output().unwrap().status.code(), Some(125));
            assert!(world.cli(&["doctor"]).holds("[FAIL] sandbox").is_error);
        });
    }
    assert_eq!(world.read("README.md"), "# App\n");
}

#[test]
fn a_tier_below_what_is_needed_is_refused() {
    let mut world = landlock_world();
    world.policy("[sandbox]\nrequire = \"namespaces\"");
    assert!(world.server().shell("true").holds("sandbox.require").is_error);
    world.policy("");
    assert!(!world.server().shell("true").is_error);
    assert!(world.set("CTXBOX_LANDLOCK_ABI", "2").server().shell("true").holds("3 is needed").is_error);
    assert!(world.set("CTXBOX_TIER", "none").server().shell("true").holds("CTXBOX_TIER must be").is_error);
}

#[test]
fn copies_keep_their_modes_in_the_landlock_tier() {
    let code = "cd $TMPDIR; mkdir a; echo > a/f; install -m 750 a/f a/g && cp -a a b && stat -c %a b/g";
    assert_eq!(landlock_world().server().shell(code).text, "750\n");
}

/// When one of these stops working, the threat model and `doctor` can drop it.
#[test]
fn the_stated_exceptions_are_real() {
    let mut world = landlock_world();
    let outside = world.write("~/outside", "12345");
    world.bash("mkdir lib; ln ~/outside lib/second-name; cp /bin/echo .env");
    let code = format!("stat -c %s {}; cat lib/second-name; ./.env ' ran'", outside.display());
    super::confined(&world, &code).holds("5\n12345 ran");
    world.set("CTXBOX_BROKER", "off");
    super::confined(&world, &format!("chmod 600 {0} && stat -c %a {0}", outside.display())).holds("600\n");
}

#[test]
fn the_broker_works_under_the_profile_of_an_older_docker() {
    refusing(&[libc::SYS_unshare, libc::SYS_process_vm_readv, libc::SYS_pidfd_getfd], || {
        let world = World::new();
        assert_eq!(tier(&world), "landlock");
        let bad_address = "python3 -c 'import ctypes; c = ctypes.CDLL(None, use_errno=True); c.mkdir(8, 0); print(ctypes.get_errno())'";
        world.server().shell(&format!("touch made .envrc; {bad_address}")).holds("14\n").holds("sandbox: .envrc");
        assert_eq!(["made", ".envrc"].map(|name| world.path(name).exists()), [true, false]);
    });
}

#[test]
fn the_c_librarys_temporary_file_is_made_though_the_hosts_tmp_is_closed() {
    let code = "python3 -c 'import ctypes, os; c = ctypes.CDLL(None); c.tmpfile.restype = ctypes.c_void_p
path = os.readlink(f\"/proc/self/fd/{c.fileno(ctypes.c_void_p(c.tmpfile() or exit(1)))}\")
print(os.path.dirname(path) == os.path.realpath(os.environ[\"TMPDIR\"]))'";
    assert_eq!(landlock_world().server().shell(code).text, "True\n");
}
