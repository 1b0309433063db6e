# shellcheck shell=bash
mkdir docs
# shellcheck disable=SC2016
printf '# Install\n\n## Uninstalling\n\nRun `lantern remove --all` and close the shell.\n' >docs/install.md
printf '\x89PNG\0\0\0\0' >docs/logo.png
