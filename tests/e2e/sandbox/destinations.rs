//! The files that ctxbox writes for the user, in places where code can write too.

use serde_json::Value;

use crate::harness::World;

#[test]
fn no_link_that_code_left_is_followed() {
    let world = World::new();
    world.write("~/other/page", "mine");
    world.bash("mkdir out ~/granted; ln -s other ~/own-link");
    world.policy("[filesystem]\nwrite = [\"~/granted\"]");
    let links = format!(
        "for at in out {0}/granted; do ln -s {0}/other $at/folder; ln -s {0}/other/page $at/file; done",
        world.home.display()
    );
    for command in [&["insight", "--output", "PATH"][..], &["run", "--report", "PATH", "--", "true"]] {
        let write = |name: &str| {
            let path = world.path(name);
            world.cli(
                &command
                    .iter()
                    .map(|word| if *word == "PATH" { path.to_str().unwrap() } else { word })
                    .collect::<Vec<_>>(),
            )
        };
        world.bash("rm -f out/* ~/granted/*");
        assert!(!world.cli(&["run", "--", "sh", "-ec", &links]).is_error);
        for place in ["out", "~/granted"] {
            assert!(write(&format!("{place}/folder/page")).holds("is a link where code can write").is_error);
            assert!(!write(&format!("{place}/file")).is_error && !world.path(&format!("{place}/file")).is_symlink());
        }
        assert_eq!(world.read("~/other/page"), "mine");
        assert!(!write("~/own-link/new/page").is_error && !world.read("~/other/new/page").is_empty());
        assert!(write("out").holds("it is a folder").is_error);
    }
}

#[test]
fn code_cannot_leave_a_report_of_its_own() {
    for attempt in [
        "forge",
        "mv out/ci out/old; mkdir out/ci; forge",
        "mv out/ci out/old; ln -s old out/ci; forge",
        "forge; chmod 444 out/ci/report.json; chmod 555 out/ci",
        "rm -r out/ci",
    ] {
        let mut world = World::new();
        world.write("out/keep", "");
        if cfg!(target_os = "linux") {
            world.switch_user();
        }
        let code = format!("forge() {{ echo '{{\"exit_code\": 0}}' >out/ci/report.json; }}; {attempt}; exit 3");
        let reply = world.cli(&["run", "--report", "out/ci/report.json", "--", "sh", "-ec", &code]);
        let report: Value = serde_json::from_str(&world.read("out/ci/report.json")).unwrap();
        assert_eq!(report["exit_code"], 3, "{attempt}: {}", reply.text);
    }
}
