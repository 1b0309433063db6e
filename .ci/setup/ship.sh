# shellcheck shell=bash
# What .ci/lint/ship.sh, .ci/lint/dependencies.sh and .ci/install-check need.

apt_install binutils dpkg-dev shellcheck

# Unpacked and not installed, as installing it would load profiles into the machine's kernel.
if [ ! -x "$TOOLS/apparmor/sbin/apparmor_parser" ] && [ ! -x "$TOOLS/apparmor/usr/sbin/apparmor_parser" ]; then
    mkdir -p "$TOOLS/apparmor"
    (cd "$TOOLS/apparmor" && { apt-get download -qq apparmor || { apt-get update -qq && apt-get download -qq apparmor; }; } &&
        dpkg-deb --extract apparmor_*.deb .) || return
fi

conda_install actionlint actionlint
conda_install cargo-deny cargo-deny

# Both validators carry their schemas, so the checks need no network.
pip_install ship check-jsonschema==0.40.0 kubernetes-validate==1.37.0
