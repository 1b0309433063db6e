//! The planner on made-up surveys. None of these paths exists.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};

use super::resolve::resolve;
use super::{Access, Additions, Identity, Kind, Plan, Reason};
use crate::host::Host;
use crate::rules::Traits;
use crate::survey::{Fact, Node, Survey};
use crate::{Capabilities, Policy, Remedy, Sources, Tier};

const ROOT: &str = "/nowhere/home/p";
const DATA: &str = "~/.local/share/ctxbox";
/// A name that ends in `/` is a folder.
const TREE: [&str; 20] = [
    "~/",
    "./",
    "src/",
    "src/a.rs",
    "src/k.pem",
    ".env",
    "prod.env",
    ".git/",
    ".git/hooks/",
    ".vscode/",
    "dist/",
    "~/notes/",
    "~/notes/a.txt",
    "~/notes/k.pem",
    "~/.ssh/",
    "~/.local/",
    "~/.local/share/ctxbox/",
    "~/.local/share/ctxbox/trusted",
    "~/.config/ctxbox/",
    "~/.cache/",
];

fn path(name: &str) -> PathBuf {
    let whole =
        name.strip_prefix("~/").map_or(Path::new(ROOT).join(name), |rest| Path::new("/nowhere/home").join(rest));
    whole.components().collect()
}

fn node(name: &str) -> Node {
    let kind = if name.ends_with('/') { Kind::Folder } else { Kind::File };
    Node { path: path(name), kind, identity: Identity::default() }
}

fn traits(name: &str) -> Traits {
    Traits { is_file: !name.ends_with('/'), is_secret_file: name == "src/k.pem", ..Traits::default() }
}

/// The project's file is not trusted.
fn policy(user: &str, project: &str) -> Policy {
    let host = Arc::new(Host::from_variables([("HOME".into(), "/nowhere/home".into())]).unwrap());
    let policy = Policy::merge(&host, Path::new(ROOT), &Sources::of_texts(Path::new(ROOT), user, project)).unwrap();
    policy.toolchains.set(Default::default()).unwrap();
    policy
}

fn survey() -> Survey {
    let mut facts: Vec<_> = TREE.iter().map(|name| (node(name), Fact::Named(traits(name)))).collect();
    let guarded = |reason| Fact::Guarded { reason, must_stay: true };
    facts.extend([
        (Node { kind: Kind::Absent, ..node(".envrc") }, guarded(None)),
        (node(".git/hooks/"), guarded(Some(Reason::GitRunsIt))),
        (node(".git/"), Fact::GitFolder),
        (node(".git/config"), Fact::HasCleanCopy(b"clean".into())),
        (node("dev.sock"), Fact::Socket),
        (node("~/.cache/"), Fact::Cache(traits("~/.cache/"))),
    ]);
    Survey { facts, ..Survey::default() }
}

fn plan(policy: &Policy) -> Plan {
    resolve(policy, &survey(), Capabilities::ALL, &Additions::default()).unwrap()
}

/// 0 for nothing, 1 for reading and 2 for writing.
fn reach(plan: &Plan, name: &str) -> u8 {
    let access = plan.governing(&path(name)).map(|entry| &entry.access);
    access.map_or(0, |access| u8::from(access.can_read()) + u8::from(*access == Access::Write))
}

#[test]
fn each_path_gets_the_access_that_the_policy_gives_it() {
    let recommended = "extends = 'recommended'";
    for (user, name, expected) in [
        ("", "src/a.rs", 2),
        ("", "src/k.pem", 2),
        ("", ".env", 0),
        ("", "prod.env", 0),
        ("", ".git/HEAD", 1),
        ("", ".vscode/tasks.json", 1),
        ("", ".envrc", 1),
        ("", "~/notes/a.txt", 0),
        ("extends = 'strict'", "src/a.rs", 1),
        ("extends = 'strict'\nfilesystem.write = ['dist']", "dist/a", 2),
        (recommended, "src/k.pem", 0),
        (recommended, ".git/HEAD", 2),
        (recommended, ".git/hooks/pre-commit", 1),
        ("extends = 'recommended'\nfilesystem.read = ['src', 'src/*']", "src/k.pem", 0),
        ("extends = 'recommended'\nfilesystem.read = ['**/*.pem']", "src/k.pem", 2),
        ("filesystem.git = 'none'", ".git/HEAD", 0),
        ("filesystem.read = ['.env']", ".env", 2),
        ("filesystem.read = ['.env']", "prod.env", 0),
        ("filesystem.write = ['.vscode']", ".vscode/tasks.json", 2),
        ("filesystem.write = ['~']", "~/.config/ctxbox/policy.toml", 1),
        ("filesystem = { read = ['~/notes'], deny = ['~/**/*.pem'] }", "~/notes/a.txt", 1),
        ("filesystem = { read = ['~/notes'], deny = ['~/**/*.pem'] }", "~/notes/k.pem", 0),
        ("projects.'~/p'.filesystem.read = ['~/notes']", "~/notes/a.txt", 1),
        ("projects.'~/q'.filesystem.read = ['~/notes']", "~/notes/a.txt", 0),
    ] {
        assert_eq!(reach(&plan(&policy(user, "")), name), expected, "{name} under {user:?}");
    }
}

#[test]
fn the_plan_follows_the_run_and_what_the_sandbox_can_do() {
    let policy = policy("filesystem.read = ['~/.cache']", "");
    let access = |can, run: Additions, name| {
        resolve(&policy, &survey(), can, &run).unwrap().governing(&path(name)).unwrap().access.clone()
    };
    let (all, plain) = (Capabilities::ALL, Additions::default);
    assert_eq!(access(all, plain(), "dev.sock"), Access::Sealed);
    assert_eq!(access(Capabilities::of(Tier::Landlock, false), plain(), "dev.sock"), Access::Write);
    assert_eq!(access(all, plain(), ".git/config"), Access::Replaced(b"clean".into()));
    assert_eq!(access(all, Additions { read_only: true, ..plain() }, "src"), Access::Read);
    assert_eq!(access(all, Additions { online: true, ..plain() }, "~/.cache"), Access::Cache);
    assert_eq!(plan(&policy).entry(&path(".envrc")).unwrap().kind, Kind::Absent);
}

#[test]
fn a_refusal_proposes_a_grant_unless_that_opens_a_secret_or_what_the_host_runs() {
    let policy = policy("", "");
    let remedy = |name, write| policy.why(&plan(&policy), &path(name), write).unwrap_err().remedy;
    assert_eq!(remedy("~/notes/a.txt", false), Some(Remedy::Read(path("~/notes/a.txt"))));
    assert_eq!(remedy("~/notes/new.txt", true), Some(Remedy::Write(path("~/notes"))));
    assert_eq!(remedy(".git/index", true), Some(Remedy::Git(crate::GitAccess::Write)));
    for (name, write) in
        [("~/.ssh/config", false), ("~/", false), (".env", false), (".envrc", true), ("~/.bashrc", true), (DATA, false)]
    {
        assert_eq!(remedy(name, write), None, "{name}");
    }
}

fn any_rules() -> impl Strategy<Value = Vec<&'static str>> {
    let globs = ["/", "*.pem", "**/*", "~/**/*.txt", "~/.local/*/*", ".env*", "src/*"];
    subsequence([&TREE[..], &globs[..]].concat(), 0..5)
}

prop_compose! {
    fn any_file()(
        preset in select(&["default", "recommended", "strict"][..]),
        values in subsequence(vec!["project = 'write'", "secrets = 'readable'"], 0..=2),
        git in select(&["", "git = 'none'", "git = 'read'", "git = 'write'"][..]),
        read in any_rules(),
        write in any_rules(),
    ) -> String {
        format!("extends = '{preset}'\n[filesystem]\n{}\n{git}\nread = {read:?}\nwrite = {write:?}\n", values.join("\n"))
    }
}

/// With each path also a cache, a linked git folder and asked for by the run, which are the other ways to a grant.
fn greedy_plan(policy: &Policy) -> Plan {
    let mut survey = survey();
    for name in TREE {
        survey
            .facts
            .extend([Fact::Cache, Fact::LinkedGitFolder, Fact::Offered].map(|fact| (node(name), fact(traits(name)))));
    }
    resolve(policy, &survey, Capabilities::ALL, &Additions::default()).unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_denial_wins_over_every_grant(file in any_file(), denied in select(&TREE[..]), by_project: bool) {
        let denial = format!("deny = [{:?}]", path(denied));
        let policy =
            if by_project { policy(&file, &format!("filesystem.{denial}")) } else { policy(&(file + &denial), "") };
        let plan = greedy_plan(&policy);
        for name in TREE.iter().filter(|name| path(name).starts_with(path(denied))) {
            prop_assert_eq!(reach(&plan, name), 0, "{}", name);
        }
    }

    #[test]
    fn a_projects_own_file_never_widens(user in any_file(), project in any_file(), deny in any_rules()) {
        let (without, with) = (plan(&policy(&user, "")), plan(&policy(&user, &format!("{project}deny = {deny:?}"))));
        for name in TREE {
            prop_assert!(reach(&with, name) <= reach(&without, name), "{}", name);
        }
    }

    #[test]
    fn no_grant_reaches_the_data_folder(file in any_file()) {
        let plan = greedy_plan(&policy(&file, ""));
        prop_assert_eq!((reach(&plan, DATA), reach(&plan, "~/.local/share/ctxbox/trusted")), (0, 0));
    }

    #[test]
    fn the_order_of_the_survey_does_not_matter(file in any_file(), facts in Just(survey().facts).prop_shuffle()) {
        let (policy, shuffled) = (policy(&file, ""), Survey { facts, ..Survey::default() });
        prop_assert_eq!(resolve(&policy, &shuffled, Capabilities::ALL, &Additions::default()).unwrap(), plan(&policy));
    }
}
