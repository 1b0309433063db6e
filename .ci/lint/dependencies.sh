#!/bin/bash
# Checks the dependencies' licences and sources, and the bans in deny.toml.
set -euo pipefail
TOOLS="${TOOLS:-/var/cache/ctxbox-ci}"

"$TOOLS/cargo-deny/bin/cargo-deny" --locked --workspace --log-level error check licenses bans sources
