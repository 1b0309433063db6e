//! The words of a question: those that only shape it, and those that a manual would put differently.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::term;

const ENGLISH: &str = "a about after also am an and any are aren as at be been before being but by can could did didn \
    do does doesn doing don for from had has have he her him his how i if in into is isn it its many me much my of on \
    or our s shall she should so some such t than that the their them then there these they this those to us was wasn \
    we were what when where whether which while who whom whose why will with won would you your";

const LIGHT: &str = "actually again against all along already altogether always another anybody anyone anything around \
    away back become best better both called come completely down each else entirely even ever every everyone \
    everything find get gets getting give go going good got happen happened happens here inside instead just kind know \
    let like look make makes mean meaning means more most must need never no nobody not nothing now off often ok okay \
    one ones only other out over own particular please possible put quite rather really right same see several \
    somebody somehow someone something sometimes still sure take tell thing things through too try turn until up use \
    used uses using very want way ways without work works yet";

const SYNONYMS: &str = "folder directory dir, delete remove erase, big large huge, small tiny, join concatenate combine \
    merge, stop terminate kill cancel abort, start begin launch, run execute, exit quit, show display print, change \
    modify update, add append insert, check verify test, config configuration settings, option flag, argument parameter, \
    error failure exception, fix resolve repair, fast quick, limit maximum max, minimum min, size length, copy clone \
    duplicate, move rename, save store persist, load read, download fetch, send transmit, install setup, enable activate, \
    disable deactivate, allow permit, block deny refuse, login authenticate, password credential, function method, \
    machine computer system, database db, repository repo, environment env, temporary temp tmp, documentation docs, \
    application app program, picture image photo, keep retain preserve, equal identical, old deprecated legacy, \
    location path, text string, wait delay sleep, empty blank, undo revert, uninstall remove";

/// Question words and particles, which are cut out of a run before it is paired.
pub const UNSPACED: [&str; 26] = [
    "为什么",
    "是什么",
    "什么时候",
    "什么",
    "什麼",
    "怎么样",
    "怎么",
    "怎麼",
    "怎样",
    "如何",
    "多少",
    "哪一个",
    "哪些",
    "哪个",
    "哪里",
    "哪种",
    "哪",
    "是谁",
    "谁",
    "誰",
    "吗",
    "呢",
    "ですか",
    "ますか",
    "어떻게",
    "무엇",
];

/// Whether a lower-case word is left out of a query that has other words. It is indexed all the same, for phrases.
pub fn is_stop_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| ENGLISH.split_ascii_whitespace().collect());
    WORDS.contains(word)
}

/// Whether a lower-case word in a sentence is more often part of the asking than of the subject.
pub fn is_light_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| LIGHT.split_ascii_whitespace().collect());
    WORDS.contains(word)
}

/// The other terms that technical writing uses for what `stem` means.
pub fn synonyms(stem: &str) -> Vec<String> {
    static GROUPS: LazyLock<Vec<Vec<String>>> =
        LazyLock::new(|| SYNONYMS.split(',').map(|group| group.split_whitespace().map(term).collect()).collect());
    let groups = GROUPS.iter().filter(|group| group.iter().any(|member| member == stem));
    groups.flatten().filter(|member| *member != stem).cloned().collect()
}
