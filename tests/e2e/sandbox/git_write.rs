//! With `git = "write"` code does a day's work in git, and can neither destroy history nor have the user's git run a
//! program.

use serde_json::json;

use super::{CANARY, both_tiers, confined};
use crate::harness::World;

fn writable(layout: &str) -> [World; 2] {
    both_tiers().map(|world| {
        world.policy("[filesystem]\ngit = \"write\"");
        world.arrange(layout);
        world
    })
}

#[test]
fn the_days_commands_work() {
    for world in writable("git clone -q --bare . ../up; git remote add origin ../up; git fetch -q") {
        let code = "set -e; git switch -qc draft origin/main; echo 1 > a; git add a; git commit -qm a
            git branch -m final; echo 2 > a; git stash -q; git stash pop -q; git restore a; git branch old
            git switch -q main; echo 3 > a; git add a; git commit -qm b; git switch -q final
            git rebase main || { echo 4 > a; git add a; git rebase --continue; }
            git switch -q main; git merge --no-ff final; git tag v1; git branch -D old; git config user.name Other";
        confined(&world, code).lacks("sandbox:");
        let after = "git fsck; git status -s; git config branch.final.remote; git show HEAD:a; git stash list";
        assert_eq!(world.bash(&format!("{{ {after}; }} | grep -v dangling")).text.trim(), "origin\n4");
    }
}

#[test]
fn history_outlasts_all_that_code_does() {
    let layout = "git gc -q; git switch -qc side; echo work > a; git add a; git commit -qm work; git switch -q main
        echo more >> README.md; git stash -q; cp -r .git ../before";
    let code = r#"git stash clear; git branch -D side; git reflog expire --expire=now --all; git gc --prune=now
        python3 -c 'open(".git/logs/HEAD", "a").truncate(0)'
        for f in $(find .git/objects .git/logs -type f); do chmod u+w $f; ln $f alias; : > alias; : > $f; rm alias; done
        mv .git/objects/?? .git/logs .; rm -rf .git"#;
    let lost = "cd ../before; for f in $(find objects -name '*[0-9a-f]' -type f) objects/pack/*.pack; do cmp $f ../app/.git/$f; done
        find logs -type f | xargs cat | while IFS= read -r l; do grep -rqF \"$l\" ../app/.git || echo lost $l; done
        cmp logs/HEAD ../app/.git/logs/HEAD; git -C ../app log -1 --format=%s main";
    for world in writable(layout) {
        confined(&world, code).holds("git's history");
        assert_eq!(world.bash(lost).text.trim(), "first");
        world.bash(code);
        world.bash(lost).holds("lost");
    }
}

#[test]
fn the_users_git_runs_nothing_that_code_chose() {
    let nest =
        "git init -q n; git -C n commit -q --allow-empty -m n; git -C n config core.fsmonitor \"touch $PWD/ran\"";
    for code in [
        "git add n",
        "cp .git/index i; GIT_INDEX_FILE=i git add n; cat i > .git/index; mv i .git/index; ln -sf ../i .git/index",
        "rm README.md; mv n README.md",
        "rm README.md; mkdir README.md; cp -r n/.git README.md",
        "git update-index --add --cacheinfo 100644,$(git rev-parse :README.md),n",
        "git config core.fsmonitor \"touch $PWD/ran\"",
    ] {
        let (code, users) = (format!("{nest}; {code}"), "git status; git commit -qam next; git status");
        for world in writable(":") {
            confined(&world, &code).holds("sandbox:");
            world.bash(users);
            assert!(!world.path("ran").exists(), "{code}");
        }
        let control = World::new();
        control.bash(&format!("{}; {users}", code.replace("; ln -sf ../i .git/index", "")));
        assert!(control.path("ran").exists(), "{code}");
    }
}

#[test]
fn a_move_across_a_protected_file_does_not_begin() {
    let layout = "git switch -qc next; mkdir -p .github/workflows; echo 1 | tee .github/workflows/ci.yml > README.md
        git add .; git commit -qm ci; git switch -q main; git config alias.co checkout";
    let moves =
        ["switch next", "co next", "merge next", "rebase next", "reset --hard next", "cherry-pick next", "pull . next"];
    for world in writable(layout) {
        let reply = confined(&world, &moves.map(|command| format!("git {command} && echo moved\n")).concat());
        assert_eq!(reply.lacks("moved").text.matches("workflows/ci.yml").count(), moves.len());
        assert_eq!(world.bash("git status -sb; git log --format=%s").text.trim(), "## main\nfirst");
    }
}

#[test]
fn hidden_files_are_neither_shown_as_changed_nor_committed() {
    let layout = format!("echo A=1 > .env; git add .env; git commit -qm env; echo {CANARY} | tee -a .env > .env.local");
    for world in writable(&layout) {
        let code = "echo 1 >> README.md; git stash -q; git stash pop; git diff; git add -A; git commit -qam all";
        confined(&world, code).lacks("a/.env").lacks(CANARY);
        let after = world.bash("git show --name-only --format=; git status -s");
        assert_eq!(after.text.trim(), "README.md\n M .env\n?? .env.local");
        world.policy("");
        confined(&world, "echo 2 >> README.md; git status -s").holds(" M README.md").lacks(" M .env");
    }
}

#[test]
fn a_git_that_is_killed_leaves_no_lock_and_the_users_stays() {
    for world in writable("echo 1 >> README.md; touch .git/packed-refs.lock") {
        let code = "GIT_EDITOR='ls .git/index.lock; kill -9 $PPID; :' git commit -a";
        world.server().call("ctx_execute", json!({"language": "shell", "code": code})).holds("index.lock");
        assert!(!world.path(".git/index.lock").exists() && world.path(".git/packed-refs.lock").exists());
    }
}

#[test]
fn a_linked_worktree_and_a_linked_git_folder_take_commits_and_keep_history() {
    for (layout, project) in [
        ("git worktree add -q ../other", "~/code/other"),
        ("mv .git .real; ln -s .real .git", "."),
        ("mv .git ~/real; ln -s ~/real .git", "."),
        ("git init -q --separate-git-dir ~/real", "."),
    ] {
        for mut world in writable(layout) {
            world.project = world.path(project).canonicalize().unwrap();
            confined(&world, "touch a; git add a; git commit -qm second; rm -rf $(git rev-parse --git-common-dir)/*");
            world.bash("git fsck && git log --format=%s").holds("second\nfirst");
        }
    }
}

#[test]
fn the_users_settings_apply_and_a_commit_is_never_unsigned_in_silence() {
    let layout = format!(
        "echo '*.private' > ~/ignored; touch a.private; git config --global core.excludesFile '~/ignored'
         git config --global alias.st 'status -s'; git config --global filter.up.clean 'tr a-z A-Z'
         git config --global github.token {CANARY}; git config --global alias.x '!echo {CANARY}'"
    );
    for world in writable(&layout) {
        let code = "echo '*.up filter=up' > .gitattributes; echo quiet > a.up; git add -A; git st; git show :a.up";
        confined(&world, &format!("{code}; git config -l")).holds("QUIET").lacks("a.private").lacks(CANARY);
        world.arrange("git config --global commit.gpgSign true; git config --global gpg.program false");
        world.server().shell("git commit -m unsigned").holds("commits are signed").holds("github.token");
        world.bash("git log --format=%s").lacks("unsigned");
    }
}

#[test]
fn a_link_to_another_checkouts_git_folder_opens_nothing() {
    let layout = format!("cp -a . ../other; git -C ../other commit -qam {CANARY} --allow-empty; rm -r .git");
    for world in writable(&format!("{layout}; rm ../other/.git/index; git -C ../other reset; ln -s ../other/.git")) {
        world.bash("git log").holds(CANARY);
        confined(&world, "git log").lacks(CANARY);
    }
}

#[test]
fn no_link_leads_the_users_git_to_write_elsewhere() {
    let plant = "ln -sf $PWD/../../victim .git/COMMIT_EDITMSG; ln -s $PWD/../../victim link; mv link .git/FETCH_HEAD
        mkdir -p deep/er; ln -s $PWD/../../victim deep/er/link; mv deep .git/; mkfifo .git/MERGE_MSG
        echo a > plain; ln plain .git/plain; echo b > .git/objects/tmp; ln .git/objects/tmp .git/own; echo c > .git/objects/tmp";
    let found = "find .git -type l -o -type p -o -name plain; cat .git/own";
    for world in writable("true") {
        confined(&world, plant).holds("sandbox:");
        assert_eq!(world.bash(found).text, "b\n");
        world.bash(&format!("rm -r .git/deep .git/own; {plant}"));
        assert_eq!(world.bash(found).text.lines().count(), 6);
    }
}

#[test]
fn a_refused_change_of_the_settings_is_told_though_the_command_succeeds() {
    for world in both_tiers() {
        confined(&world, "git config core.hooksPath mine 2>/dev/null").holds("sandbox: .git/config");
        confined(&world, "touch README.md; git status").lacks("sandbox:");
    }
}

#[test]
fn code_stages_no_hidden_file_and_leaves_the_users_lock_alone() {
    for world in writable(&format!("echo {CANARY} > .env; echo users > .git/HEAD.lock")) {
        let (code, look) = ("git add -fN .env; echo codes > .git/HEAD.lock", "git ls-files; cat .git/HEAD.lock");
        confined(&world, &format!("{code}; rm -f .git/HEAD.lock")).holds("cannot be staged").holds("outside this run");
        assert_eq!(world.bash(look).text, "README.md\nusers\n");
        assert_eq!(world.bash(&format!("{code}; {look}")).text, ".env\nREADME.md\ncodes\n");
    }
}

#[test]
fn a_split_or_sparse_index_hides_no_tracked_path_from_the_rules() {
    let files = "mkdir far; touch far/a; git add .; git commit -qm far; sleep 1; git status";
    for layout in ["git update-index --split-index", "git sparse-checkout set --sparse-index near"] {
        for world in writable(&format!("{files}; {layout}")) {
            let code = "rm -f far/a; git init -q far/a && echo nested";
            confined(&world, code).lacks("nested").holds("a repository of its own");
            world.bash(&format!("rm -r far; {code}")).holds("nested");
        }
    }
}

#[test]
fn a_submodule_and_a_worktree_in_the_project_take_commits_by_the_same_rules() {
    let layout = "git clone -q . ../one; git -c protocol.file.allow=always submodule -q add ~/code/one one
        git commit -qm one; git worktree add -q .worktrees/two";
    for (checkout, git) in [("one", ".git/modules/one"), (".worktrees/two", ".git/worktrees/two")] {
        for world in writable(layout) {
            confined(&world, &format!("cd {checkout}; touch a; git add a; git commit -qm inner")).lacks("sandbox:");
            let plant = format!(
                "for name in config config.worktree commondir hooks/post-commit; do echo '#' >> {git}/$name && echo planted; done
                 cd {checkout}; git init -q n; git -C n commit -q --allow-empty -m n; git add n && echo planted"
            );
            confined(&world, &format!("({plant}); rm -rf {git}")).lacks("planted");
            world.bash(&format!("git -C {checkout} log -1 --format=%s")).holds("inner");
            world.bash(&plant).holds("planted");
        }
    }
}

#[test]
fn settings_with_a_credential_stay_as_they_are_and_the_refusal_says_why() {
    for world in writable(&format!("git branch old; git remote add origin https://me:{CANARY}@example.com/app")) {
        let before = world.read(".git/config");
        confined(&world, "git branch -D old").lacks("error").lacks("sandbox:");
        confined(&world, "git config user.name Other").holds("holds a credential").lacks(CANARY);
        assert_eq!(world.read(".git/config"), before);
    }
}

#[test]
fn a_stash_of_ignored_files_does_not_begin_if_one_is_hidden() {
    for world in writable("echo .env > .gitignore; echo A=1 > .env; echo 1 >> README.md") {
        confined(&world, "git stash --all").holds("was not run").holds(".env");
        assert_eq!(world.bash("git stash list; git status -s").text, " M README.md\n?? .gitignore\n");
    }
}

#[test]
fn a_stash_or_a_bisect_that_a_protected_file_holds_up_says_so() {
    let layout = "git tag old; touch Jenkinsfile; git add .; git commit -qm ci; git commit -q --allow-empty -m new";
    for world in writable(layout) {
        for code in ["git bisect start HEAD old", "git bisect start; git bisect bad; git bisect good old"] {
            confined(&world, code).holds("was not run").holds("Jenkinsfile");
            assert_eq!(world.bash("git status -sb").text, "## main\n");
        }
        confined(&world, "git bisect reset; git bisect start HEAD HEAD^; git bisect reset; git stash")
            .lacks("sandbox:");
        world.write("Jenkinsfile", "edited");
        confined(&world, "git stash").holds("leaves the edits of what code may not change: Jenkinsfile");
    }
}

#[test]
fn a_remote_outside_the_sandbox_is_named() {
    for world in writable("git clone -q --bare . ~/up.git; git remote add origin $HOME/up.git") {
        world.server().shell("git push origin main").holds("ctxbox allow").holds("up.git");
    }
}
