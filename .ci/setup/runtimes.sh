# shellcheck shell=bash
# The twelve languages, their other runtimes, and the ordinary programs that the tests run in the sandbox.

apt_install bsdutils chromium curl default-jdk-headless elixir gcc git golang-go make mono-csharp-shell perl php-cli procps \
    python3 python3-venv r-base-core ruby shellcheck util-linux zsh

conda_install dotnet dotnet-sdk
conda_install bun bun
conda_install uv uv
conda_install node nodejs=24
command -v tsx >/dev/null || npm install --global --no-audit --no-fund tsx@4
command -v pnpm >/dev/null || npm install --global --no-audit --no-fund pnpm@10
export PATH="$PATH:$TOOLS/dotnet/lib/dotnet:$TOOLS/uv/bin"
export CTXBOX_TEST_RUNTIMES="$TOOLS/bun/bin:$TOOLS/node/bin"

pip_install python mcp==2.4.1 ruff==0.17.8

# rustup may not be able to add a target, so the macOS check has a compiler of its own, with that target's library.
conda_install darwin-rust --no-deps rust=1.96.0 "rust-std-$(uname -m)-unknown-linux-gnu=1.96.0" \
    rust-std-aarch64-apple-darwin=1.96.0
