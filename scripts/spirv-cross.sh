#!/usr/bin/env bash
# Unpacks Debian 13's SPIRV-Cross into build/spirv-cross, with the C and C++ libraries that it needs.
# Debian 12's cannot translate dot products, or atomics through an address, to Metal.
source "$(dirname "$0")/common.sh"
source scripts/cross/sources.sh

cache=$PWD/build/spirv-cross
[[ ! -x $cache/spirv-cross ]] || exit 0
say "Unpacking Debian 13's SPIRV-Cross in build/spirv-cross"
rm -rf "$cache"
need_lists deb
(cd "$cache/apt" && private_apt download {spirv-cross,libc6,libstdc++6,libgcc-s1}/"$debian_release")
for deb in "$cache"/apt/*.deb; do
    dpkg-deb -x "$deb" "$cache"
done
rm -rf "$cache/apt"
cat >"$cache/spirv-cross" <<'SCRIPT'
#!/bin/sh
usr=$(dirname "$0")/usr
libraries=$usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$usr/bin/spirv-cross" "$@"
SCRIPT
chmod +x "$cache/spirv-cross"
