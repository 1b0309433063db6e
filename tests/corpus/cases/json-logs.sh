# shellcheck shell=bash
# status: 0
# intent: did anything go wrong
# wanted: pool exhausted
# wanted: req-301
jq -cn 'range(450) | {level: "info", id: "req-\(.)", path: ["/cart", "/errors", "/pay"][. % 3], status: 200, msg: "served"}
    | if .id == "req-301" then .level = "error" | .status = 503 | .msg = "pool exhausted" else . end'
