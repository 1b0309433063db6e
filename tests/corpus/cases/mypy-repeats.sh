# shellcheck shell=bash
# status: 1
# intent: what kinds of type error are there
# wanted: missing a type annotation
# wanted: has no attribute "upper"
# wanted: ledger_budget.py:4
# wanted: Unsupported operand types
for name in $(names 250); do printf 'def %s(order):\n    return order\n' "$name" >"$name.py"; done
printf '\n\ndef label(name: int) -> None:\n    name.upper()\n' >ledger_budget.py
printf 'total = 1 + "2"\n' >review_total.py
mypy --strict --cache-dir /dev/null .
