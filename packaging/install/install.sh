#!/bin/sh
# Installs a release of trit for one user, on Linux or macOS.
#
#   install.sh [--from URL-OR-FOLDER] [--prefix FOLDER]    install or upgrade, by default in ~/.local
#   install.sh --uninstall [--prefix FOLDER]               remove it; downloaded models stay
#
# Nothing runs before the last line, so a script that was cut off in transit does nothing.
set -eu

# `make dist RELEASE_URL=...` writes here where the release is published.
release=''

die() {
    echo "install.sh: $*" >&2
    exit 1
}

usage() {
    echo "usage: install.sh [--from URL-OR-FOLDER] [--prefix FOLDER] [--uninstall]"
}

# Prints the name of the archive's platform. A shell under Rosetta takes its Mac for an Intel one.
platform() {
    case $(uname -s)-$(uname -m) in
    Linux-x86_64) echo linux-x86_64 ;;
    Linux-aarch64 | Linux-arm64) echo linux-aarch64 ;;
    Darwin-*) [ "$(sysctl -n hw.optional.arm64 2>/dev/null)" = 1 ] && echo macos-arm64 ;;
    *) false ;;
    esac
}

# fetch NAME copies one of the release's files to $work.
fetch() {
    case $release in
    http://* | https://*)
        if command -v curl >/dev/null; then
            curl -fsSL --retry 2 -o "$work/$1" "$release/$1"
        else
            wget -q -O "$work/$1" "$release/$1"
        fi
        ;;
    *) cp -- "$release/$1" "$work/$1" ;;
    esac || die "could not get $release/$1"
}

checksum() {
    if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -d' ' -f1
}

# Leaves the verified files in $work/tree, and their names in $work/files.
download() {
    target=$(platform) || die "there is no archive for $(uname -sm); build trit from its source"
    fetch SHA256SUMS
    entry=$(tr -d '\r' <"$work/SHA256SUMS" | grep -E "^[0-9a-f]{64} [ *]trit-[0-9A-Za-z.+-]+-$target\\.tar\\.gz\$") ||
        die "$release/SHA256SUMS lists no archive for $target"
    archive=${entry##*[ *]}
    fetch "$archive"
    [ "$(checksum "$work/$archive")" = "${entry%% *}" ] ||
        die "$archive is damaged: its checksum is not the one in SHA256SUMS. Nothing was installed; try again"
    mkdir "$work/tree"
    tar -xzf "$work/$archive" -C "$work/tree" --strip-components 1 --no-same-owner
    version=$("$work/tree/bin/trit" --version) ||
        die "this system cannot run trit, which needs glibc 2.28 or macOS 13. Nothing was installed"
    (cd "$work/tree" && find . ! -type d | sort) >"$work/files"
}

# Removes the files that standard input names under $prefix, and trit's own folders once they are empty.
remove_files() {
    while IFS= read -r file; do
        rm -f "$prefix/$file"
    done
    find "$prefix/share/doc/trit" "$prefix/lib/cmake/trit" -depth -type d -empty -delete 2>/dev/null || true
}

# Files are renamed into place, so a trit that is running keeps the ones that it has open. Until the
# last is there, the list names those of both versions.
install_files() {
    mkdir -p "$(dirname "$list")"
    touch "$list"
    sort -u -o "$list" "$list" "$work/files"
    while IFS= read -r file; do
        mkdir -p "$(dirname "$prefix/$file")"
        mv -f "$work/tree/$file" "$prefix/$file"
    done <"$work/files"
    comm -23 "$list" "$work/files" | remove_files
    cp "$work/files" "$list"
}

install() {
    # Without an address, the release is the folder that this script came in.
    [ -n "$release" ] || [ ! -f "$0" ] || release=$(dirname "$0")
    [ -n "$release" ] || die "say where the release is, with --from URL-OR-FOLDER"
    release=${release%/}
    work=$(mkdir -p "$prefix" && mktemp -d "$prefix/.trit.XXXXXX") || die "cannot write in $prefix; choose another --prefix"
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM
    download
    install_files
    echo "Installed $version as $prefix/bin/trit. To remove it, run this script with --uninstall." >&2
    case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) printf "Add this line to your shell's start-up file:\n    export PATH=\"%s/bin:\$PATH\"\n" "$prefix" >&2 ;;
    esac
}

uninstall() {
    [ -f "$list" ] || die "this script has installed nothing in $prefix; give the --prefix that it was run with"
    printf '%s\n' "$(cat "$list")" "${list#"$prefix"/}" | remove_files
    echo "Removed trit from $prefix. Downloaded models stay in ~/.cache/huggingface." >&2
}

main() {
    action=install prefix=$HOME/.local
    while [ $# -gt 0 ]; do
        case $1:${2:+given} in
        --from:given) release=$2 && shift ;;
        --prefix:given) prefix=${2%/} && shift ;;
        --uninstall:*) action=uninstall ;;
        --help:* | -h:*) usage && exit ;;
        *) usage >&2 && exit 2 ;;
        esac
        shift
    done
    case $prefix in
    /* | '') ;;
    *) prefix=$PWD/$prefix ;;
    esac
    list=$prefix/share/doc/trit/installed-files
    export LC_ALL=C
    $action
}

{ main "$@"; }
