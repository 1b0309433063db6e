//! Ordinary ways of laying out a machine and a project, in which the plan must be neither too wide nor unusable.

use super::{CANARY, both_tiers, confined, deny};
use crate::harness::World;

#[test]
fn a_linked_home_and_a_linked_local_folder_open_only_their_programs() {
    for mut world in both_tiers() {
        world.write("~/disk/local/share/keyrings/login", CANARY);
        world.write("~/disk/local/bin/tool", "#!/bin/sh\necho tool ran");
        world.arrange("chmod +x ~/disk/local/bin/tool; ln -s disk/local ~/.local; ln -s home ~/../linked");
        let home = world.root.join("linked");
        world.set("PATH", format!("{}/.local/bin:/usr/bin:/bin", home.display())).set("HOME", &home);
        let code = format!("tool; cat {}/.local/share/keyrings/login", home.display());
        world.bash(&code).holds(CANARY);
        confined(&world, &code).holds("tool ran").lacks(CANARY);
    }
}

#[test]
fn the_data_and_temporary_folders_may_lie_in_the_project() {
    for mut world in both_tiers() {
        world.write("var/data/secret", CANARY);
        world.arrange("mkdir lib var/tmp");
        let (data, temporary) = (world.path("var/data"), world.path("var/tmp"));
        world.set("CTXBOX_DIR", data).set("TMPDIR", temporary);
        let code = "mv var lib/var; cat var/data/secret lib/var/data/secret; touch $TMPDIR/a lib/a && echo wr''ote";
        confined(&world, code).holds("wrote").lacks(CANARY);
        world.bash("cat var/data/secret").holds(CANARY);
    }
}

#[test]
fn many_hidden_files_and_odd_names_are_all_hidden() {
    for world in both_tiers() {
        let names = r#"$(seq 1100) $'new\nline' $'\xff\xfe' 'a,b:c\d' ' -* '"#;
        world.arrange(&format!(
            "mkdir p; cd p; mkdir {names}; for f in *; do echo {CANARY} > \"./$f/.env\"; done; echo plain > 1/a"
        ));
        let code = "cat p/*/.env p/1/a 2>/dev/null";
        world.bash(code).holds(CANARY);
        confined(&world, code).holds("plain").lacks(CANARY);
    }
}

#[test]
fn a_grant_of_one_file_opens_nothing_beside_it() {
    for world in both_tiers() {
        world.write("~/notes/read", "readable");
        world.write("~/notes/write.txt", "");
        world.write("~/notes/other", CANARY);
        world.policy("[filesystem]\nread = [\"~/notes/read\"]\nwrite = [\"~/notes/write.txt\"]");
        let code =
            format!("cd {}; cat read other; echo new | tee read write.txt made", world.path("~/notes").display());
        confined(&world, &code).holds("readable").lacks(CANARY);
        assert_eq!(
            ["read", "write.txt", "made"].map(|name| world.read(&format!("~/notes/{name}"))),
            ["readable", "new\n", ""]
        );
    }
}

#[test]
fn deny_rules_reach_into_toolchains_and_system_folders() {
    for mut world in both_tiers() {
        world.write("~/tools/bin/plain", "plain");
        world.write("~/tools/lib/deep/site.key", CANARY);
        world.set("PATH", format!("{}/tools/bin:/usr/bin:/bin", world.home.display()));
        let code = format!("cd {}/tools; cat bin/plain lib/deep/site.key; head -c4 /usr/bin/tac", world.home.display());
        confined(&world, &code).holds(CANARY).holds("ELF");
        deny(&world, &["Read(~/**/*.key)", "Read(//usr/bin/tac)"]);
        confined(&world, &code).holds("plain").lacks(CANARY).lacks("ELF");
    }
}

#[test]
fn a_mount_below_a_read_only_grant_is_read_only_too() {
    let mut world = super::without_broker(World::new());
    world.arrange("mkdir -p ~/shared/inner inner");
    world.policy("[filesystem]\nread = [\"~/shared\"]");
    let mount = format!(
        "mount -t tmpfs none ~/shared/inner; mount -t tmpfs none inner; echo {CANARY} > inner/.env; exec \"$@\""
    );
    world.launcher.splice(..0, ["unshare", "-rm", "sh", "-ec", &mount, "sh"].map(String::from));
    let code =
        format!("cat inner/.env; touch inner/a && echo wr''ote; chmod 700 {}", world.path("~/shared/inner").display());
    confined(&world, &code).holds("wrote").holds("Read-only").lacks(CANARY);
}

/// As under sudo. An ordinary user has no way to set this up, and gets the same from a folder with no rights.
#[test]
fn a_folder_on_the_path_that_code_cannot_enter_is_left_out() {
    for mut world in both_tiers() {
        world.write("~/other/bin/tool", "");
        world.arrange("if [ $(id -u) = 0 ]; then chown -R 4242 ~/other; fi; chmod 600 ~/other");
        world.set("PATH", format!("{}/other/bin:/usr/bin:/bin", world.home.display()));
        confined(&world, "cat README.md").holds("# App");
        world.arrange("chmod 700 ~/other");
    }
}

#[test]
fn a_copy_of_ctxbox_in_the_project_cannot_be_replaced() {
    for mut world in both_tiers() {
        world.arrange(&format!(
            "mkdir -p node_modules/bin node_modules/a; cp {} node_modules/bin/",
            crate::harness::BINARY
        ));
        let copy = world.path("node_modules/bin/ctxbox");
        world.launcher = vec![copy.display().to_string()];
        confined(&world, "rm node_modules/bin/ctxbox; touch node_modules/a/b");
        assert!(copy.exists() && world.path("node_modules/a/b").exists());
    }
}

#[test]
fn the_projects_own_programs_come_last_on_the_path() {
    let world = World::new();
    for name in ["own", "cat"] {
        world.write(&format!("node_modules/.bin/{name}"), format!("#!/bin/sh\necho {name} ran"));
    }
    world.arrange("chmod +x node_modules/.bin/*");
    confined(&world, "own; cat README.md").holds("own ran\n# App");
}

#[test]
fn a_policy_in_another_encoding_is_refused() {
    let world = World::new();
    world.write(".ctxbox.toml", b"[filesystem]\ndeny = [\"./priv\xe9\"]");
    assert!(world.cli(&["run", "--", "true"]).holds("save it as UTF-8").is_error);
}

#[test]
fn a_full_cache_can_still_be_cleared() {
    let world = World::new();
    confined(&world, "for n in 1 2 3; do head -c 3000000 /dev/zero > $XDG_CACHE_HOME/$n; done");
    world.policy("[limits]\nscratch_mb = 5");
    world.cli(&["run", "--", "bash", "-c", "head -c 2000000 /dev/zero > /tmp/more; sleep 60"]).holds("scratch_mb");
    confined(&world, "sleep 0.5; rm $XDG_CACHE_HOME/?");
}

#[test]
fn a_deny_glob_that_skips_the_system_folders_says_so() {
    let world = World::new();
    deny(&world, &["Read(//**/bin/tac)"]);
    world.cli(&["policy", "show"]).holds("hides nothing from code in").holds("/usr");
    world.cli(&["policy", "why", "/usr/bin/tac"]).holds("read: allowed: a deny glob is not applied");
    confined(&world, "echo ran | /usr/bin/tac").holds("ran\n");
    deny(&world, &["Read(//usr/bin/**/tac)"]);
    world.cli(&["policy", "show"]).lacks("hides nothing");
    world.cli(&["policy", "why", "/usr/bin/tac"]).holds("read: refused");
    confined(&world, "echo ran | /usr/bin/tac").lacks("ran\n");
}
