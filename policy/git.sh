#!/bin/sh
# Comes first on PATH in the sandbox, as `git`. It grants and forbids nothing. It keeps git from two accidents:
#
# - A hidden file reads as empty, so git would show a tracked one as changed, and commit that.
# - Git goes on when it cannot write one file, so a switch across a protected file would half happen.
#
# The folder above this file's has two lists of absolute paths: `hidden`, the tracked files that code cannot read, and
# `fixed`, all that it cannot change.

# Lists are split at line ends, and are never globs.
# shellcheck disable=SC2086
set -f
IFS='
'
own=${0%/*} options='' command='' flags='' names='' has_paths='' writes='' moves='' lock=''

path=:$PATH:
case $path in *":$own:"*) path=${path%%":$own:"*}:${path#*":$own:"} ;; esac
path=${path#:}
PATH=${path%:}
# Under the name of a build tool that records where git is, this only lets it find the real one.
[ "${0##*/}" = git ] || exec "${0##*/}" "$@"

read_command() {
    while [ $# -gt 0 ] && [ -z "$command" ]; do
        case $1 in
        -C | -c | --git-dir | --work-tree | --namespace) options=$options$1$IFS${2-}$IFS && shift ;;
        -*) options=$options$1$IFS ;;
        *) command=$1 ;;
        esac
        [ $# -eq 0 ] || shift
    done
    read_arguments "$@"
}

read_arguments() {
    while [ $# -gt 0 ]; do
        case $command:$1 in
        *:--) has_paths=${2+yes} && return ;;
        checkout:-[bB] | switch:-[cC] | switch:--create | stash:-m | merge:-[mFsX] | rebase:-[sXx] | pull:-[sX])
            flags="$flags $1 "
            [ $# -eq 1 ] || shift
            ;;
        *:-) names=$names'@{-1}'$IFS ;;
        *:-*) flags="$flags $1 " ;;
        *) names=$names$1$IFS ;;
        esac
        shift
    done
}

has() {
    for flag; do
        case $flags in *" $flag "* | *" $flag="*) return 0 ;; esac
    done
    return 1
}

ask() {
    git $options -C "$top" -c core.quotePath=false --literal-pathspecs "$@" 2>/dev/null </dev/null
}

# The paths of a list that lie in this checkout.
listed() {
    while read -r line; do
        case $line in "$top"/*) printf '%s\n' "${line#"$top"/}" ;; esac
    done <"$own/../$1"
}

# As git does, takes a name that only a remote has for that remote's branch.
commit_of() {
    ask rev-parse -q --verify "$1^{commit}" || ask for-each-ref --count=1 --format='%(objectname)' "refs/remotes/*/$1"
}

differing() {
    ask diff --name-only --no-renames "$@" -- $fixed
}

touched_by() {
    ask log --format= --name-only --no-renames "$@" -- $fixed
}

merging() {
    for name; do
        [ -z "$(differing HEAD "$name")" ] || differing "HEAD...$name"
    done
}

# The work tree goes to the new base, and then through each commit that is picked.
rebasing() {
    if [ $# -eq 1 ] && ! has -i --interactive -f -x --exec && ask merge-base --is-ancestor "$1" HEAD; then
        return
    fi
    for name; do
        differing HEAD "$name"
        touched_by "$name..HEAD"
    done
}

# Any commit between the bad one and the good ones may be checked out. Until both kinds are known, none is.
bisecting() {
    bad=$(ask rev-parse -q --verify refs/bisect/bad) good=$(ask rev-parse --glob='refs/bisect/good-*')
    case ${1-} in
    start) shift && bad=${1-} && shift $(($# > 0)) && good=$* ;;
    bad) bad=${2:-HEAD} ;;
    good) shift && good=$good$IFS${*:-HEAD} ;;
    *) return ;;
    esac
    [ -z "$bad" ] || [ -z "$good" ] || has --no-checkout || touched_by HEAD "$bad" --not $good
}

# Prints the fixed files that the command would have to change.
in_the_way() {
    set -- $names
    has --autostash && differing HEAD
    case $command in
    switch | checkout)
        target=$(commit_of "${1:-HEAD}")
        [ -n "$target" ] && [ -z "$has_paths" ] && [ $# -le 1 ] || return
        if has -f --force --discard-changes; then differing "$target"; else differing HEAD "$target"; fi
        ;;
    reset)
        if has --hard; then differing "${1:-HEAD}"; elif has --merge --keep; then differing HEAD "${1:-HEAD}"; fi
        ;;
    merge) has --abort --continue --quit || merging ${names:-'@{upstream}'} ;;
    rebase) has --abort --continue --skip --quit --edit-todo || rebasing ${names:-'@{upstream}'} ;;
    pull)
        ask fetch -q "$@" || return
        case $(ask config pull.rebase) in '' | false) has -r --rebase ;; *) ! has --no-rebase ;; esac &&
            rebasing FETCH_HEAD
        merging FETCH_HEAD
        ;;
    bisect) bisecting "$@" ;;
    cherry-pick | revert) [ $# -eq 0 ] || touched_by --no-walk "$@" ;;
    stash)
        case ${1:-push} in
        push | save)
            [ -z "$has_paths" ] && { [ $# -le 1 ] || [ "$1" = save ]; } || return
            differing HEAD
            ! has -u --include-untracked || ask ls-files --others --exclude-standard -- $fixed
            ! has -a --all || ask ls-files --others -- $fixed
            ;;
        pop | apply)
            case ${2:-0} in *[!0-9]*) stash=$2 ;; *) stash="stash@{${2:-0}}" ;; esac
            differing "$stash^" "$stash"
            ;;
        esac
        ;;
    esac
}

refuse_half_a_change() {
    fixed=$(listed fixed)
    [ -n "$fixed" ] || return 0
    blocked=$(in_the_way | sort -u | head -n 5 | paste -s -d ' ' -)
    [ -n "$blocked" ] || return 0
    echo "sandbox: git $command was not run, as it would have to change what code may not: $blocked." \
        "Ask the user to run it, or to open the path with \`ctxbox allow write\`" >&2
    exit 1
}

say_what_a_stash_leaves() {
    case $names in '' | push"$IFS"* | save"$IFS"*) fixed=$(listed fixed | grep -vxF -e "$(listed hidden)") ;; *) return ;; esac
    [ -n "$fixed" ] || return
    left=$(differing | head -n 5 | paste -s -d ' ' -)
    [ -z "$left" ] || echo "sandbox: git stash leaves the edits of what code may not change: $left" >&2
}

# Git gets a copy of the index, in which the files of the list $1 are marked as not to be looked at.
use_a_copy_of_the_index() {
    marked=$(listed "$1")
    [ -z "$marked" ] || marked=$(ask ls-files -tz -- $marked | tr '\0' '\n' | sed -n 's/^H //p')
    [ -n "$marked" ] || return 0
    index=$(ask rev-parse --absolute-git-dir)/index
    # Where the lock cannot be had, git says why.
    if [ -n "$writes" ]; then
        (set -C && : >"$index.lock") 2>/dev/null || { marked='' && return; }
        lock=$index.lock
    fi
    copies=$(mktemp -d)
    trap 'rm -rf "$copies" $lock' EXIT
    trap 'exit 130' HUP INT TERM
    export GIT_INDEX_FILE="${copies:?}/index"
    cp -p "$index" "$GIT_INDEX_FILE" && ask update-index --no-split-index --skip-worktree -- $marked || exit
}

put_the_index_back() {
    for name in $marked; do ask update-index --no-skip-worktree -- "$name"; done
    cat "$GIT_INDEX_FILE" >"$lock" && touch -r "$GIT_INDEX_FILE" "$lock" && mv -f "$lock" "$index" && lock=''
}

read_command "$@"
if alias=$(git $options config "alias.$command" 2>/dev/null); then
    command=''
    # shellcheck disable=SC2046
    read_command $(printf %s "$alias" | tr ' ' '\n')
fi
case $command in
switch | checkout | reset | merge | rebase | pull | cherry-pick | revert | stash | bisect) writes=yes moves=yes ;;
add | commit | restore | rm | mv | am | update-index) writes=yes ;;
status | diff | diff-files | diff-index | ls-files | describe) ;;
*) exec git "$@" ;;
esac
[ -n "$moves" ] || [ -s "$own/../hidden" ] || exec git "$@"
[ -z "${GIT_INDEX_FILE-}" ] || exec git "$@"
top=$(git $options rev-parse --show-toplevel 2>/dev/null) || exec git "$@"

# A stash leaves the user's edits of protected files where they are.
if [ "$command" = stash ]; then
    say_what_a_stash_leaves
    use_a_copy_of_the_index fixed
else
    use_a_copy_of_the_index hidden
fi
[ -z "$moves" ] || refuse_half_a_change
[ -n "$marked" ] || exec git "$@"
git "$@"
status=$?
[ -z "$lock" ] || put_the_index_back || status=1
exit $status
