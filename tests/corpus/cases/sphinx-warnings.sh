# shellcheck shell=bash disable=SC2016
# status: 1
# intent: why does the docs build fail
# wanted: unknown document
# wanted: setup_gide
# wanted: Title underline too short
# wanted: undefined label
echo 'project = "shop"' >conf.py
printf 'Shop\n====\n\n.. toctree::\n   :glob:\n\n   *\n' >index.rst
for name in $(names 120); do printf '%s\n====================\n\n:ref:`api-%s`\n' "$name" "$name" >"$name.rst"; done
printf 'Orders\n======\n\n:doc:`setup_gide`\n' >orders.rst
printf 'Payment methods\n=====\n' >payment.rst
sphinx-build -W --keep-going . out
