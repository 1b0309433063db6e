#!/bin/sh
# Starts the first ctxbox on PATH that confined code cannot have put there. Uses no other program, for the same reason.
home=$(cd -P "$HOME" && pwd)
project=$(cd -P "${CLAUDE_PROJECT_DIR:-.}" && pwd)
above=$project
while [ -n "$above" ] && [ "$above" != "$home" ]; do
    [ -e "$above/.git" ] && project=$above
    above=${above%/*}
done
# No code runs in the home folder or above it.
case $home/ in "${project%/}"/*) project=none ;; esac
program=
set -f
IFS=:
for folder in $PATH; do
    if [ ! -x "$folder/ctxbox" ] || [ -e "$folder/../pyvenv.cfg" ]; then continue; fi
    case $folder/ in [!/]* | / | "$project"/* | */node_modules/.bin/) continue ;; esac
    case $(cd -P "$folder" && pwd)/ in "$project"/*) continue ;; esac
    program=$folder/ctxbox
    break
done
[ -z "$program" ] || exec "$program" "$@"
echo "ctxbox is not on PATH, outside the project" >&2
exit 127
