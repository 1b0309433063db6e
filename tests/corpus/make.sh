#!/bin/bash
# Makes the logs that digests are tuned and tested on: tests/corpus/make.sh [CASE...]
#
# Each script in cases/ plants faults in a throwaway project and runs a real tool on it, which must be on PATH. Its
# comments give the tool's exit status, an intent, and the strings that a right digest holds (all model-labelled).
set -euo pipefail
corpus=$(cd "$(dirname "$0")" && pwd)

# Prints that many different names, such as cart_refund.
# shellcheck disable=SC2317 # The cases call it.
names() {
    local words=(billing cart search auth mailer ledger invoice profile export upload report session token order stock
        refund coupon review address basket courier payout wallet budget errors)
    for ((n = 0; n < $1; n++)); do echo "${words[n % 25]}_${words[(n / 25 + n * 7) % 25]}"; done
}
export -f names

# Puts neutral paths in place of this machine's.
scrub() {
    sed -E -e "s#$1#/src/shop#g" -e "s#${1##*/}#shop#g" \
        -e 's#(file://)?/[^ "(]*/node_modules/#/src/shop/node_modules/#g' \
        -e 's#/[^ "(]*/lib/python3#/usr/lib/python3#g' -e 's#/[^ "(]*/bin/(python|node)#/usr/bin/\1#g'
}

(($#)) || set -- "$corpus"/cases/*.sh
for name in "$@"; do
    name=$(basename "$name" .sh)
    script=$corpus/cases/$name.sh log=$corpus/logs/$name.log
    project=$(mktemp -d -t shopXXXXXX)
    status=0
    (cd "$project" && LC_ALL=C.UTF-8 NO_COLOR=1 bash "$script") </dev/null 2>&1 | scrub "$project" >"$log" || status=$?
    rm -rf "$project"
    grep -qx "# status: $status" "$script" || { echo "$name ended with status $status" >&2 && failed=1; }
    while read -r wanted; do
        grep -qF -- "$wanted" "$log" || { echo "$name did not print: $wanted" >&2 && failed=1; }
    done < <(sed -n 's/^# wanted: //p' "$script")
done
exit "${failed:-0}"
