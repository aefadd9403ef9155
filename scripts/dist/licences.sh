# The licences of what the archives link statically.
# shellcheck shell=bash disable=SC2154 # dist.sh sets the variables.

# add_licences TARGET FOLDER
add_licences() {
    local target=$1 folder=$2 package zig=$cache/zig/ziglang
    mkdir -p "$folder"
    cp scripts/dist/licences.txt "$folder/README.txt"
    for package in $(dependency_chains); do
        [[ $package != cmocka ]] || continue # Only the tests link it.
        cp "$cache/sources/$package/debian/copyright" "$folder/$package.txt"
        cat "$cache/sources/$package/built-from" >>"$folder/README.txt"
    done
    cp "$zig/LICENSE" "$folder/zig.txt"
    cp /usr/share/doc/libvulkan-dev/copyright "$folder/vulkan-headers.txt"
    cp "$cache/sources/libjpeg-turbo/README.ijg" "$folder/libjpeg.txt"
    case $target in
    linux-*) cp "$zig/lib/libc/glibc/LICENSES" "$folder/glibc.txt" ;;
    windows-*) cp "$zig/lib/libc/mingw/COPYING" "$folder/mingw-w64.txt" ;;
    esac
    # Debian's files give only the names of the common licences.
    grep -ohE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$folder"/*.txt | sort -u |
        xargs cp -L -t "$folder"
}
