# What the scripts share. Sourcing it moves to the root of the repository.
# shellcheck shell=bash disable=SC2034

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset MAKEFLAGS MAKELEVEL MFLAGS

venv=build/venv

say() {
    echo "==> $*" >&2
}

die() {
    echo "error: $*" >&2
    exit 1
}

cores() {
    nproc 2>/dev/null || getconf _NPROCESSORS_ONLN
}

# System packages

have() {
    case $1 in
    command) command -v "$2" ;;
    library) pkg-config --exists "$2" ;;
    header) cc -E - <<<"#include <$2>" ;;
    python) python3 -c "import $2" ;;
    debian) ! command -v dpkg-query || dpkg-query -s "$2" | grep '^Status:.* installed$' ;;
    esac >/dev/null 2>&1 </dev/null
}

# Prints the packages that the named groups of packages.txt lack.
missing_packages() {
    local group kind name package
    while read -r group kind name package; do
        if [[ -n $group && " $* " == *" $group "* ]] && ! have "$kind" "$name"; then
            printf '%s ' "$package"
        fi
    done <scripts/packages.txt
}

need_packages() {
    local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    read -ra missing <<<"$(missing_packages "$@")"
    ((${#missing[@]})) || return 0
    have command apt-get || die "install your system's equivalents of Debian's ${missing[*]}"
    if [[ $(id -u) == 0 ]]; then
        say "Installing the missing system packages: ${missing[*]}"
    else
        have command sudo || die "as root, run: apt-get install ${missing[*]}"
        say "Installing the missing system packages, with sudo: ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    # One unreachable source must not stop an installation from the others.
    "${apt[@]}" update >&2 </dev/null || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 </dev/null ||
        die "could not install ${missing[*]}"
    read -ra missing <<<"$(missing_packages "$@")"
    ((${#missing[@]} == 0)) || die "installed, but not found by this shell's tools: ${missing[*]}"
}

# The Python environment. Its copy of the requirements is made last, and marks it as complete.
need_python() {
    cmp -s tests/requirements.txt $venv/requirements.txt && $venv/bin/python -c '' && return
    need_packages python
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "the tests and tools need python3 to be version 3.11 or later"
    say "Installing the Python packages of tests/requirements.txt in $venv"
    python3 -m venv --clear $venv
    $venv/bin/python -m pip install -q --disable-pip-version-check -r tests/requirements.txt >&2
    cp tests/requirements.txt $venv/
}

# Builds

# configure FOLDER [OPTION...]: a folder keeps the generator that it has.
configure() {
    local folder=$1
    shift
    [[ -f $folder/CMakeCache.txt ]] || set -- -G Ninja "$@"
    cmake -S . -B "$folder" "$@" >/dev/null
}

# compile FOLDER [OPTION...]
compile() {
    cmake --build "$@" --parallel "$(cores)" >&2 </dev/null
}

# The arm64 libraries come from Debian's own archive, which other distributions lay out differently.
can_cross_build() {
    [[ $(uname -m) == x86_64 ]] && grep -qsx 'ID=debian' /etc/os-release
}

# The builds that are tested, and whose compile commands clang-tidy reads.
configure_checked_builds() {
    local checked=(-DTRIT_TESTS=ON -DTRIT_WERROR=ON)
    need_packages build python test "$(can_cross_build && echo cross)"
    configure build "${checked[@]}"
    configure build/sanitize "${checked[@]}" -DTRIT_SANITIZE=address,undefined \
        -DTRIT_TESTS_FULL="${TRIT_TEST_FULL:-OFF}"
    configure build/threads "${checked[@]}" -DTRIT_SANITIZE=thread
    if can_cross_build; then
        scripts/sysroot.sh
        configure build/aarch64 "${checked[@]}" -DTRIT_LAYERS='base;format;compute;model' \
            -DCMAKE_TOOLCHAIN_FILE="$PWD/scripts/aarch64.cmake"
    fi
}
