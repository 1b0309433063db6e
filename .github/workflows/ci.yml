name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      # The tests make namespaces of their own. The next job runs with the restriction on.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo --preserve-env env PATH="$PATH" HOME="$HOME" .ci/run

  apparmor-and-docker:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked && sudo install target/debug/ctxbox /usr/local/bin/ctxbox
      - name: Without our AppArmor profile, the landlock tier
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=1
          ctxbox run --report report.json -- true
          jq --exit-status '.tier == "landlock"' report.json
      - name: With it, the namespaces tier
        run: |
          sudo apparmor_parser --replace profiles/ctxbox.apparmor
          ctxbox run --report report.json -- true
          jq --exit-status '.tier == "namespaces"' report.json
      - uses: ./
        with:
          binary: /usr/local/bin/ctxbox
          run: test -r README.md && test ! -e ~/.bashrc
      - run: scripts/test-container.py --projects --apparmor ctxbox --build-flags='--build-arg CARGO_PROFILE=dev'

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo run --locked -- doctor
      - run: cargo test --locked --no-fail-fast
