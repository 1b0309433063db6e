# shellcheck shell=bash
# status: 1
# intent: which script is broken
# wanted: release.sh
# wanted: Couldn't find 'fi'
for name in $(names 120); do printf '#!/bin/sh\nls %s\n' "\$1" >"$name.sh"; done
printf '#!/bin/sh\nif true; then\n  echo done\n' >release.sh
shellcheck ./*.sh
