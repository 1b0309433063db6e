# shellcheck shell=bash
# status: 1
# intent: is there more than long lines
# wanted: MD042
# wanted: order_guide.md:3
# wanted: MD013
for name in $(names 170); do printf '# Errors\n\n%s\n' "$(names 9 | xargs)" >"$name.md"; done
printf '# Orders\n\n[see]()\n' >order_guide.md
markdownlint-cli2 '*.md'
