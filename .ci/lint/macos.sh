#!/bin/bash
# Type-checks the macOS build, tests included.
set -euo pipefail
TOOLS="${TOOLS:-/var/cache/ctxbox-ci}"

unset RUSTC_WORKSPACE_WRAPPER
export PATH="$TOOLS/darwin-rust/bin:$PATH" CARGO_TARGET_DIR="$TOOLS/darwin-target"
# Nothing is linked, so the dependencies' C code need not be compiled, and no Apple SDK is needed.
export CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true
cargo-clippy clippy --locked --quiet --all-targets --target aarch64-apple-darwin -- -D warnings
