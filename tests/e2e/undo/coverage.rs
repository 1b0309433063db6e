//! What is recorded, and what is left out.

use super::*;

const GIT_STATE: &str =
    "git for-each-ref; git ls-files -s; git stash list; cat .git/HEAD; git fsck 2>&1 | grep -v dangling";

#[test]
fn refs_the_index_and_stashes_come_back() {
    for world in both_ways() {
        world.policy("[filesystem]\ngit = 'write'");
        world.arrange("git branch spike; git pack-refs --all; git stash -q; git stash apply -q; git add notes");
        let (before, state) = (tree(&world), world.bash(GIT_STATE).text);
        run(
            &world,
            "git reset -q --hard HEAD~; git clean -fdxq; git branch -qD spike; git switch -qc a/b; git stash clear",
        );
        // Editors have git look at the files all the time, which rewrites the index.
        world.arrange("touch -d 2020-01-01 README.md; git status");
        undo(&world, &[]);
        assert_eq!(world.bash(GIT_STATE).text, state);
        assert_tree(&world, &before, "the undo");
    }
}

#[test]
fn an_undone_commit_can_be_had_again() {
    for world in both_ways() {
        world.policy("[filesystem]\ngit = 'write'");
        run(&world, "git commit -qam third");
        assert_eq!(changes(&world, &["1"])["changed"], serde_json::json!([".git/index", ".git/refs/heads/main"]));
        undo(&world, &[]);
        world.bash("git log --format=%s").lacks("third");
        undo(&world, &["2"]);
        world.bash("git log --format=%s").holds("third");
    }
}

#[test]
fn a_file_made_just_after_its_folder_moved_is_recorded_where_it_is() {
    for world in broker_worlds() {
        let before = tree(&world);
        let code = "import os
for n in range(100):
    os.mkdir('old'); os.chdir('old'); open('first', 'x'); os.rename('../old', f'../new{n}'); open('second', 'x')
    os.chdir('..')";
        succeeds(world.cli(&["run", "--", "/usr/bin/python3", "-Ic", code]));
        undo(&world, &[]);
        assert_tree(&world, &before, "the undo");
    }
}

#[test]
fn files_made_while_their_folder_moves_are_recorded_where_they_are() {
    for world in broker_worlds() {
        let before = tree(&world);
        let code =
            "mkdir -p out1/a; for maker in 1 2 3; do (cd out1/a; for n in $(seq 400); do : > $maker-$n; done) & done
            until [ -e out1/a/1-1 ] && [ -e out1/a/2-1 ] && [ -e out1/a/3-1 ]; do sleep 0.001; done
            for n in $(seq 20); do mv out$n out$((n + 1)); done; wait";
        succeeds(world.cli(&["run", "--", "bash", "-c", code]));
        undo(&world, &[]);
        assert_tree(&world, &before, "the undo");
    }
}

#[test]
fn a_repository_that_the_run_made_goes_whole() {
    for world in both_ways() {
        let before = tree(&world);
        run(&world, "git clone -q --no-hardlinks . inner");
        undo(&world, &[]);
        assert_tree(&world, &before, "the undo");
    }
}

#[test]
fn build_output_is_left_out_unless_it_may_be_the_users() {
    for world in both_ways() {
        world.arrange(
            "mkdir node_modules dist build out data; printf 'dist/\\nout\\ndata\\n' >>.gitignore
             echo generated | tee node_modules/a >dist/a; echo mine | tee build/a out/a >data/a; git add -f out/a",
        );
        run(&world, "echo more >>dist/a; mkdir -p src/__pycache__; echo x >src/__pycache__/a");
        assert_eq!(numbers(&world), [0; 0]);
        run(&world, "rm -r .gitignore").holds("changed:");
        undo(&world, &[]);
        run(&world, "rm -r node_modules dist build out data").holds("except for dist, node_modules");
        undo(&world, &[]).holds("build output and dependencies are not recorded: dist, node_modules\n");
        assert_eq!(["build/a", "out/a", "data/a"].map(|name| world.read(name)), ["mine\n"; 3]);
        assert!(!String::from_utf8_lossy(&world.stored_bytes()).contains("generated"));
    }
}

#[test]
fn what_has_no_copy_is_moved_back() {
    for world in both_ways() {
        world.policy("[undo]\nfile_mb = 1");
        world.arrange("mkdir src/node_modules; echo x >src/node_modules/a; head -c 2000000 /dev/urandom >src/big");
        let before = tree(&world);
        run(&world, "mv src lib; chmod 600 lib/big").lacks("changed:");
        undo(&world, &[]).lacks("Not restored");
        assert_tree(&world, &before, "the undo");
    }
}

#[test]
fn every_name_of_a_file_gets_its_content_back() {
    for world in both_ways() {
        world.arrange("ln src/clean.py src/twin; ln src/clean.py src/triplet");
        let before = tree(&world);
        run(&world, "echo 1 >>src/twin; echo 2 >>src/clean.py; ln README.md alias; sleep 0.05; echo 3 >>alias");
        undo(&world, &[]);
        assert_tree(&world, &before, "the undo");
    }
}

#[test]
fn closed_folders_do_not_stop_an_ordinary_user() {
    for mut world in both_ways() {
        world.arrange("chmod 555 notes");
        world.switch_user();
        let before = tree(&world);
        run(
            &world,
            "chmod u+w notes; rm notes/*; chmod u-w notes; echo x >src/clean.py; chmod 0 src/edited.py; chmod 500 src",
        );
        undo(&world, &[]);
        assert_tree(&world, &before, "the undo");
        world.arrange("chmod 755 notes");
    }
}
