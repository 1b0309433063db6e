//! `ctxbox run --learn`.

use serde_json::{Value, json};

use super::{CANARY, both_tiers};
use crate::harness::{Reply, World};
use crate::net::mock::Mock;

fn run(world: &World, flags: &[&str]) -> Reply {
    world.cli(&[&["run"], flags, &["--", "bash", "build.sh"]].concat())
}

fn learned(world: &World, name: &str) -> Value {
    toml::from_str(&world.read(name)).unwrap()
}

#[test]
fn one_silent_run_yields_a_policy_that_lets_it_through_and_opens_no_secret() {
    for world in both_tiers() {
        let site = Mock::page("text/plain", "served\n");
        for name in ["a", "b", "c"] {
            world.write(&format!("~/tables/{name}"), format!("{name}\n"));
            world.write(&format!("~/mixed/{name}"), "");
        }
        for secret in ["~/.ssh/id_ed25519", "~/mixed/id_rsa", "~/other/.env", ".env"] {
            world.write(secret, CANARY);
        }
        world.write("~/odd [1]", "odd\n");
        let (home, host) = (world.home.display().to_string(), site.address.to_string());
        world.write(
            "build.sh",
            format!(
                "exec 2>/dev/null; cat ~/tables/a ~/tables/b {home}/tables/c {home}/mixed/{{a,b,c}} '{home}/odd [1]'
                curl -s http://{host}/; mkdir -p dist; echo made >dist/app; echo x >.envrc
                cat ~/.ssh/id_ed25519 .env; : <{home}/other; cat {home}/other/.env; true"
            ),
        );
        let file = format!("{home}/ci.toml");
        let first = run(&world, &["--policy", "strict", "--allow-host", "example.com", "--learn", &file]);
        assert!(!first.lacks("served").lacks("odd\n").holds("8 added").is_error && !world.path("dist").exists());
        let policy = learned(&world, "~/ci.toml");
        let reads = ["~/mixed/a", "~/mixed/b", "~/mixed/c", r"~/odd \[1]", "~/tables/"];
        assert_eq!(policy["filesystem"], json!({"write": ["./dist/"], "read": reads}), "{}", world.read("~/ci.toml"));
        assert_eq!(
            (&policy["extends"], &policy["network"]["allow"]),
            (&json!("strict"), &json!(["example.com", host]))
        );
        let text = world.read("~/ci.toml");
        for name in [".envrc", ".env ", "id_ed25519", "other/.env"] {
            assert!(
                text.lines().any(|line| line.starts_with("# Not proposed") && line.contains(name)),
                "{name}: {text}"
            );
        }

        run(&world, &["--policy", &file, "--learn", &file])
            .holds("a\nb\nc\nodd\nserved\n")
            .lacks(CANARY)
            .holds(" 0 added");
        assert!(world.read("dist/app") == "made\n" && !world.path(".envrc").exists());
        world.bash("bash build.sh").holds(CANARY);
    }
}

#[test]
fn a_later_run_adds_to_the_file_as_the_user_saved_it() {
    let world = World::new();
    let mine = "\u{feff}# mine\r\n[filesystem]\r\nread = [\r\n\t'~/first', # why\r\n]\r\n";
    world.write("~/dotfiles/ci.toml", mine);
    world.bash("ln -s dotfiles/ci.toml ~/ci.toml; mkdir ~/first; touch ~/first/a ~/second");
    world.policy("[env]\npass = ['MINE']");
    world.write("build.sh", "cat ~/first/a ~/second");
    for _ in 0..2 {
        run(&world, &["--learn", "../../ci.toml"]);
        let text = world.read("~/dotfiles/ci.toml");
        let expected = mine.replace("why\r\n", "why\r\n\t\"~/second\", # bash build.sh\r\n");
        assert!(text.starts_with(&expected) && text.matches("policy.toml, which `--policy`").count() == 1, "{text}");
    }
}

#[test]
fn a_path_counts_however_it_was_looked_for() {
    for world in both_tiers() {
        ["~/copied", "~/code/sibling", "~/listed/a", "~/tested"].iter().for_each(|name| drop(world.write(name, "")));
        let code = "exec 2>/dev/null; cp ~/copied .; cat ../sibling ~/nowhere; ls ~/listed; test -f ~/tested";
        world.write("build.sh", code);
        run(&world, &["--learn", "ci.toml"]);
        let reads = json!(["~/code/sibling", "~/copied", "~/listed/", "~/tested"]);
        assert_eq!(learned(&world, "ci.toml")["filesystem"]["read"], reads);
    }
}

#[test]
fn a_variable_is_proposed_unless_it_may_hold_a_secret() {
    let mut world = World::new();
    world.set("BUILD_MODE", "fast").set("DEPLOY_TOKEN", CANARY).set("STORE", "postgres://me:hunter22@db/app");
    world.cli(&["run", "--learn", "ci.toml", "--", "sh", "-c", "echo $BUILD_MODE $DEPLOY_TOKEN $STORE"]);
    assert_eq!(learned(&world, "ci.toml")["env"]["pass"], json!(["BUILD_MODE"]));
}

#[test]
fn code_cannot_write_its_own_grants_into_the_file() {
    let world = World::new();
    world.write("~/table", "rows");
    world.write("build.sh", "cat ~/table; echo 'filesystem.read = [\"~/.ssh\"]' >ci.toml");
    run(&world, &["--learn", "ci.toml"]).holds("so that is undone").holds("`ctxbox trust --policy ci.toml`");
    assert_eq!(learned(&world, "ci.toml")["filesystem"]["read"], json!(["~/table"]));
    run(&world, &["--policy", "ci.toml"]).lacks("rows");
    world.cli(&["trust", "--policy", "ci.toml"]);
    run(&world, &["--policy", "ci.toml"]).holds("rows");
}

#[test]
fn a_file_that_is_no_policy_is_left_alone_and_nothing_runs() {
    let world = World::new();
    world.write("build.sh", "touch ran");
    world.write("wide.toml", b"\xff\xfe#\0");
    world.bash("ln -s ~/.gitconfig link.toml");
    for (name, cause) in
        [("build.sh", "line 1"), ("wide.toml", "UTF-8"), ("link.toml", "is a link"), (".git", "folder")]
    {
        assert!(run(&world, &["--learn", name]).holds(name).holds(cause).is_error);
    }
    assert!(world.read("build.sh") == "touch ran" && !world.path("ran").exists());
}
