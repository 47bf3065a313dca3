# shellcheck shell=bash
# Sourced by the other scripts. It installs what the library needs.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }
update_package_lists() { as_root apt-get -qq update >&2; }

# Installs those of the named Debian packages that are missing.
need() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu. Assuming that it has the likes of: $*" >&2
        return
    fi
    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" >&2
}

need gcc libc6-dev cmake ninja-build libsleef-dev

# Configures and builds a preset. Progress goes to stderr, which leaves stdout to the program.
build() {
    cmake -S "$root" --preset "$1" --log-level=WARNING >/dev/null
    cmake --build "$root/build/$1" >&2
}
