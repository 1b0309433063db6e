# Runs a build that may write only dist/ and reach only its registry.
# Copy it to .github/workflows/, with locked-build/ as the project, and name a commit of ctxbox's repository below.
name: Locked build

on: [push, pull_request]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: OWNER/ctxbox@COMMIT
        id: build
        with:
          run: ./build.sh https://registry.example.com/simple
          write: dist/
          allow-hosts: registry.example.com

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: sandbox-report
          path: ${{ steps.build.outputs.report }}
