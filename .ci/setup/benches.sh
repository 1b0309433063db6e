# shellcheck shell=bash
# What .ci/lint/benches.sh needs beside the agent clients: mypy, and the tokenizer package for its types.

mapfile -t wanted < <(cat benches/requirements.txt benches/requirements-lint.txt)
pip_install benches "${wanted[@]}"
