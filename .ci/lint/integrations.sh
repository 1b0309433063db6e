#!/bin/bash
# Lints and type-checks the JavaScript: the shims, the scripted model and pnpm's hook. Run from the repository's root.
# The tools and a copy of the sources go in $TOOLS, which keeps node_modules out of the checkout.
set -euo pipefail

TOOLS="${TOOLS:-/var/cache/ctxbox-ci}"
export PATH="$TOOLS/node/bin:$PATH"
work="$TOOLS/javascript"
mkdir -p "$work"
cp integrations/{package.json,tsconfig.json,eslint.config.js} "$work/"
if ! cmp -s "$work/package.json" "$work/installed"; then
    npm install --prefix "$work" --ignore-scripts --no-audit --no-fund
    cp "$work/package.json" "$work/installed"
fi
rm -rf "$work/shims" "$work/model"
cp -r integrations/shims tests/clients/model "$work/"
cp policy/*.cjs "$work/shims/"

cd "$work"
node_modules/.bin/eslint --max-warnings 0 shims model
node_modules/.bin/tsc
