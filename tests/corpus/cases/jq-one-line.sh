# shellcheck shell=bash
# status: 0
# intent: which service is unhealthy
# wanted: svc-233
# wanted: certificate has expired
jq -cn '{services: [range(400) | {name: "svc-\(.)", replicas: (. % 3 + 1), health: {state: "up", error: null}}]}
    | .services[233].health = {state: "down", error: "certificate has expired"}'
