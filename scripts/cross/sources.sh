# Fetches the compiler and the dependencies' sources into the cache, through the mirrors that this
# machine's pip and apt already use.
# shellcheck shell=bash disable=SC2154 # cross.sh sets cache.

debian_release=trixie

need_zig() {
    local wheels=scripts/cross/requirements.txt
    ! cmp -s $wheels "$cache/zig/requirements.txt" || return 0
    say "Installing the cross compiler of $wheels"
    rm -rf "$cache/zig"
    python3 -m venv "$cache/zig/venv"
    "$cache/zig/venv/bin/pip" install -q --disable-pip-version-check --no-compile --require-hashes \
        --target "$cache/zig" -r $wheels >&2
    cp $wheels "$cache/zig/"
}

# Runs apt-get on lists of our own, so that it needs no root and changes nothing in the system.
private_apt() {
    apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Etc::SourceList="$cache/apt/sources.list" \
        -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$cache/apt/lists" -o Dir::Cache="$cache/apt" "$@"
}

# mirror_of LABEL prints the address at which this machine's apt finds one of Debian's archives.
mirror_of() {
    # shellcheck disable=SC2016 # apt expands it.
    apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sort -u | sed -n 1p
}

# need_lists deb|deb-src reads Debian's lists of that kind, once in a run.
need_lists() {
    [[ -z ${have_lists:-} ]] || return 0
    local signed='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]' main security
    [[ -n $(mirror_of Debian) ]] || as_root apt-get -qq update || true
    main=$(mirror_of Debian) security=$(mirror_of Debian-Security)
    [[ -n $main && -n $security ]] || die "apt must have Debian's main and security archives among its sources"
    mkdir -p "$cache/apt/lists/partial"
    printf '%s %s %s %s main\n' "$1" "$signed" "$main" $debian_release \
        "$1" "$signed" "$security" $debian_release-security >"$cache/apt/sources.list"
    private_apt update --error-on=any || die "could not read Debian's lists of packages"
    have_lists=1
}

# pin_of PACKAGE prints its version and checksum.
pin_of() {
    awk -v name="$1" '$1 == name { print $2, $3 }' scripts/cross/sources.txt
}

# need_source PACKAGE unpacks it in $cache/sources/PACKAGE, with Debian's patches. Debian withdraws a
# revision when it publishes a fix. The fixed one is then taken, on the strength of the archive's
# signature, and the file `built-from` records it.
need_source() {
    local name=$1 folder=$cache/sources/$1 version checksum wanted found
    read -r version checksum < <(pin_of "$name")
    [[ $(cat "$folder/pinned" 2>/dev/null) != "$checksum" ]] || return 0
    need_lists deb-src
    wanted=$name=$version
    private_apt source --only-source --print-uris "$wanted" &>/dev/null || wanted=$name
    rm -rf "$folder" "$folder.download"
    mkdir -p "$folder.download"
    (cd "$folder.download" && private_apt source --only-source --download-only "$wanted" >/dev/null) ||
        die "could not download the source of $name"
    found=$(sha256sum "$folder.download"/*.dsc | cut -d' ' -f1)
    [[ $wanted == "$name" || $found == "$checksum" ]] ||
        die "$name $version does not have the checksum in scripts/cross/sources.txt"
    dpkg-source -q --no-copy -x "$folder.download"/*.dsc "$folder" 2>/dev/null || die "could not unpack $name"
    echo "$name $(dpkg-parsechangelog -l "$folder/debian/changelog" -S Version) $found" >"$folder/built-from"
    [[ $wanted != "$name" ]] ||
        say "Debian has replaced $name $version; update scripts/cross/sources.txt to: $(<"$folder/built-from")"
    rm -rf "$folder.download"
    echo "$checksum" >"$folder/pinned"
}
