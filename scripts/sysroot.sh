#!/usr/bin/env bash
# Unpacks Debian's arm64 libraries into build/sysroot, for the cross build. apt keeps its lists in a
# folder of ours, so this needs no root and adds no architecture to the system.
source "$(dirname "$0")/common.sh"

packages=(libcmocka-dev libcmocka0 libjansson-dev libjansson4 libpcre2-8-0 libpcre2-dev libssl-dev libssl3)
sysroot=$PWD/build/sysroot

[[ $(cat "$sysroot/packages" 2>/dev/null) != "${packages[*]}" ]] || exit 0
say "Unpacking arm64 libraries in build/sysroot: ${packages[*]}"
rm -rf "$sysroot"
mkdir -p "$sysroot/apt/lists/partial"
cd "$sysroot/apt"
touch status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$PWD/lists"
    -o Dir::State::status="$PWD/status" -o Dir::Cache="$PWD")
"${apt[@]}" update || true # another source than Debian's may have no arm64
"${apt[@]}" download "${packages[@]}"
for deb in ./*.deb; do
    dpkg-deb -x "$deb" "$sysroot"
done
rm -rf "$sysroot/apt"
echo "${packages[*]}" >"$sysroot/packages"
