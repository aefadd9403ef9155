#!/usr/bin/env bash
# cross.sh TARGET [CMAKE-OPTION...] builds the dependencies of a target with zig cc, and configures
# build/TARGET against them. The compiler, the sources and the built dependencies are kept in
# $TRIT_CROSS_CACHE, by default build/cross, which several checkouts may share.
source "$(dirname "$0")/common.sh"
source scripts/cross/sources.sh
source scripts/cross/recipes.sh

target=${1:-}
# The target has one name for zig, and another for configure scripts.
case $target in
linux-x86_64 | linux-aarch64) host=${target#*-}-linux-gnu triple=${target#*-}-linux-gnu.2.28 ;;
macos-arm64) host=aarch64-apple-darwin triple=aarch64-macos.13.0 ;;
windows-x86_64) triple=x86_64-windows-gnu ;;
*) die "usage: cross.sh linux-x86_64|linux-aarch64|macos-arm64|windows-x86_64 [CMAKE-OPTION...]" ;;
esac
root=$PWD
cache=$(realpath -m "${TRIT_CROSS_CACHE:-build/cross}")
prefix=$cache/$target

# write_tool NAME ARGUMENT... makes one of zig's commands a program, as build systems expect.
write_tool() {
    local tool=$prefix/tools/$1
    shift
    printf '#!/bin/bash\nexport ZIG_GLOBAL_CACHE_DIR=%q ZIG_LOCAL_CACHE_DIR=%q\nexec %s"$@"\n' \
        "$cache/zig-cache" "$cache/zig-cache" "$(printf '%q ' "$cache/zig/ziglang/zig" "$@")" >"$tool.new"
    chmod +x "$tool.new"
    if cmp -s "$tool.new" "$tool"; then rm "$tool.new"; else mv "$tool.new" "$tool"; fi
}

write_tools() {
    mkdir -p "$prefix"/{tools,include,lib/pkgconfig,built}
    # Without an -O, zig would add a sanitizer to the probes of configure scripts.
    write_tool cc cc -target "$triple" -O2 "-ffile-prefix-map=$cache/="
    write_tool ar ar
    write_tool ranlib ranlib
    write_tool rc rc
}

# What a dependency was built from and how. A change of either builds it again.
stamp_of() {
    declare -f "recipe_$1" with_cmake from_files write_tools build_dependency |
        cat - "$cache/sources/$1/built-from" scripts/cross/requirements.txt | cksum
}

# build_dependency PACKAGE: the log is shown only if it fails.
build_dependency() {
    local source=$cache/sources/$1 work=$prefix/work/$1 stamp
    stamp=$(stamp_of "$1")
    [[ $(cat "$prefix/built/$1" 2>/dev/null) != "$stamp" ]] || return 0
    say "Building $1 for $target"
    rm -rf "$work"
    mkdir -p "$work"
    (
        cd "$work"
        export CC=$prefix/tools/cc AR=$prefix/tools/ar RANLIB=$prefix/tools/ranlib
        export CFLAGS="-O2 -DNDEBUG -g0 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections"
        "recipe_$1"
    ) &>"$work.log" </dev/null &
    wait $! || { tail -n 30 "$work.log" >&2 && die "could not build $1 for $target; see $work.log"; }
    rm -rf "$work" "$work.log"
    echo "$stamp" >"$prefix/built/$1"
}

# Configuring uses one core, so the chains run side by side.
build_dependencies() {
    local chain chains package running=0 failed=0
    mapfile -t chains < <(dependency_chains)
    for chain in "${chains[@]}"; do
        if ((running++ >= $(cores))); then
            wait -n || failed=1
            running=$((running - 1))
        fi
        (for package in $chain; do build_dependency "$package"; done) &
    done
    while ((running-- > 0)); do
        wait -n || failed=1
    done
    return $failed
}

# The targets share these, so one run at a time fetches them.
fetch_inputs() (
    exec {lock}>"$cache/sources.lock"
    flock "$lock"
    need_zig
    for package in $(dependency_chains); do
        need_source "$package"
    done
)

can_cross_build || die "the cross builds need Debian on x86-64"
need_packages build python zig
need_vulkan_tools
mkdir -p "$cache"
exec {lock}>"$prefix.lock"
flock "$lock"
fetch_inputs
write_tools
build_dependencies
# Vulkan's headers are the same for every system, but the others in the system's folder are not.
cp -rp "$vulkan_headers"/{vulkan,vk_video} "$prefix/include/"
exec {lock}>&-

configure "build/$target" -DCMAKE_TOOLCHAIN_FILE="$root/cmake/zig.cmake" -DTRIT_TARGET="$target" \
    -DTRIT_CROSS_CACHE="$cache" "${vulkan_options[@]}" "${@:2}"
