# shellcheck shell=bash
# status: 1
# intent: why did the deploy stop
# wanted: payout_limits.conf
# wanted: No such file or directory
for name in $(names 150); do echo 'on_error=retry' >"$name.conf"; done
mkdir out
trap 'for name in $(names 12); do rm -f "out/$name.conf"; done' EXIT
set -ex
for name in $(set +x; names 140) payout_limits; do
    cp "$name.conf" out/
    grep -q error "out/$name.conf"
done
