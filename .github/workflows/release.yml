# A tag such as v0.1.0 makes a draft release with the binaries and the packages. No registry is published to.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      BINARY: target/${{ matrix.target }}/dist/ctxbox
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: cargo build --locked --profile dist --target "$TARGET"
      - name: It is static
        if: runner.os == 'Linux'
        run: file "$BINARY" | grep -E 'static(ally|-pie) linked'
      - name: It has the tag's version, and its sandbox starts
        run: |
          test "$("$BINARY" --version)" = "ctxbox ${GITHUB_REF_NAME#v}"
          "$BINARY" run -- true
      - run: scripts/pack-archive dist "$TARGET" "$BINARY"
      - if: runner.os == 'Linux'
        run: scripts/pack-deb dist "$BINARY"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Make the npm package and the checksums
        run: |
          for archive in dist/*.tar.gz; do tar -xzf "$archive"; done
          scripts/pack-npm dist \
            linux-x64=ctxbox-x86_64-unknown-linux-musl/ctxbox linux-arm64=ctxbox-aarch64-unknown-linux-musl/ctxbox \
            darwin-x64=ctxbox-x86_64-apple-darwin/ctxbox darwin-arm64=ctxbox-aarch64-apple-darwin/ctxbox
          cd dist && sha256sum ctxbox[-_]* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
