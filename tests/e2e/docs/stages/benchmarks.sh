# shellcheck shell=bash
# A benchmark takes minutes. .ci/lint/benches.sh tests their checks.
mkdir benches
ln -s "$CHECKOUT/tests/e2e/docs/stand-in" benches/run
