# shellcheck shell=bash
# status: 1
# intent: is there anything but unused imports
# wanted: F821
# wanted: totl
# wanted: order_sum.py:2
# wanted: F401
for name in $(names 70); do printf 'import os\n' >"$name.py"; done
printf 'def order_sum(total):\n    return totl\n' >order_sum.py
ruff check --no-cache --isolated --select F .
