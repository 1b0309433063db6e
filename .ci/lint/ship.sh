#!/bin/bash
# Checks the workflows, the Action, the deployment files, the AppArmor profile, the container test and the npm wrapper.
# Run from the repository's root, after integrations.sh, whose JavaScript tools it uses.
set -euo pipefail
TOOLS="${TOOLS:-/var/cache/ctxbox-ci}"
export PATH="$TOOLS/ship/bin:$TOOLS/actionlint/bin:$TOOLS/apparmor/sbin:$TOOLS/apparmor/usr/sbin:$PATH"

actionlint .github/workflows/*.yml examples/github-actions.yml
check-jsonschema --builtin-schema vendor.github-actions action.yml
check-jsonschema --builtin-schema vendor.compose-spec deploy/compose.yaml
kubernetes-validate --strict deploy/kubernetes.yaml
"$TOOLS/benches/bin/mypy" --strict --cache-dir "$TOOLS/benches/mypy-cache" scripts/*.py examples/*/*.py integrations/*/*.py

includes=$TOOLS/apparmor/etc/apparmor.d
profile=$(cat profiles/ctxbox.apparmor)
if [ ! -e "$includes/abi/4.0" ]; then
    echo "AppArmor 3 does not know the abi and userns lines, so they are left out of this check"
    profile=$(grep -vxE 'abi <abi/4.0>,| *userns,' <<<"$profile")
fi
apparmor_parser --config-file /dev/null --skip-kernel-load --skip-cache --quiet --base "$includes" <<<"$profile"

cd "$TOOLS/javascript"
rm -rf wrapper
mkdir wrapper
cp "$OLDPWD"/packaging/npm/bin/*.js wrapper/
echo '{"extends": "../tsconfig.json", "include": ["."]}' >wrapper/tsconfig.json
node_modules/.bin/eslint --max-warnings 0 wrapper
node_modules/.bin/tsc --project wrapper
