#!/usr/bin/env bash
# Builds a release in build/dist, and tests it: an archive and a wheel for each system, the container
# image, the install scripts and their checksums. $RELEASE_URL is where the scripts will look for it.
source "$(dirname "$0")/common.sh"
source scripts/cross/recipes.sh
source scripts/dist/image.sh
source scripts/dist/licences.sh

declare -A wheel_tags=(
    ["linux-x86_64"]=manylinux_2_28_x86_64
    ["linux-aarch64"]=manylinux_2_28_aarch64
    ["macos-arm64"]=macosx_13_0_arm64
    ["windows-x86_64"]=win_amd64
)
cache=$(realpath -m "${TRIT_CROSS_CACHE:-build/cross}")
reference=$PWD/build/reference
work=$PWD/build/dist-work
out=$PWD/build/dist
release_time=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}

# GCC's build is what the others are tested against. It also compiles the CUDA kernels for them all,
# and writes their man page.
build_reference() {
    say "Building the reference with GCC"
    configure "$reference" "${nvcc_options[@]}" -DTRIT_VULKAN=OFF
    compile "$reference" --target trit
    version=$("$reference/trit" --version | cut -d' ' -f2)
}

# build_tree TARGET TREE
build_tree() {
    say "Building for $1"
    scripts/cross.sh "$1" "${nvcc_options[@]}" -DTRIT_CUDA_KERNELS="$reference" \
        -DCMAKE_BUILD_TYPE=Release -DTRIT_TESTS=OFF -DCMAKE_INSTALL_LIBDIR=lib
    compile "build/$1" --target installable
    DESTDIR='' cmake --install "build/$1" --prefix "$2" >/dev/null
    add_licences "$1" "$2/share/doc/trit/licences"
    [[ $1 == windows-* ]] || "$reference/trit" --manual | install -D -m 644 /dev/stdin "$2/share/man/man1/trit.1"
    find "$2" -exec touch -h -d "@$release_time" {} +
}

# tar, without this machine's users, times or order of files.
plain_tar() {
    tar --sort=name --mtime="@$release_time" --owner=0 --group=0 --numeric-owner "$@"
}

# pack_tree TARGET NAME
pack_tree() {
    if [[ $1 == windows-* ]]; then
        python3 -m zipfile -c "$out/$2.zip" "$work/$2"
    else
        plain_tar -czf "$out/$2.tar.gz" -C "$work" "$2"
    fi
    python3 python/backend.py "$work/$2" "${wheel_tags[$1]}" "$out"
}

write_install_scripts() {
    local script
    for script in install.sh install.ps1; do
        sed -E "s|^( *\\\$?release ?= ?)''|\\1'${RELEASE_URL:-}'|" packaging/install/$script >"$out/$script"
    done
    chmod +x "$out/install.sh"
}

# Debian has no old glibc, no PowerShell and no linters for workflows or Compose. conda-forge does.
need_release_tools() {
    local tools=scripts/dist/conda-packages.txt
    if ! have command micromamba; then
        say "Without micromamba, the tests that need the packages of $tools are skipped"
    elif ! cmp -s $tools "$cache/tools/packages.txt"; then
        say "Installing the packages of $tools"
        rm -rf "$cache/tools"
        micromamba create -qy -p "$cache/tools" -c conda-forge -f $tools >&2
        cp $tools "$cache/tools/packages.txt"
    fi
}

[[ ${RELEASE_URL:-} =~ ^(https?://[][A-Za-z0-9._~:/@%+-]+)?$ ]] || die "RELEASE_URL must be the plain address of a folder"
can_cross_build || die "make dist needs Debian on x86-64"
need_packages build python zig cross wine dist
need_python
need_nvcc
umask 022
rm -rf "$work" "$out"
mkdir -p "$work" "$out"

build_reference
for target in $(printf '%s\n' "${!wheel_tags[@]}" | sort); do
    build_tree "$target" "$work/trit-$version-$target"
    pack_tree "$target" "trit-$version-$target"
done
pack_image "$work/trit-$version-linux-x86_64"
write_install_scripts
(cd "$out" && sha256sum -- * >"$work/SHA256SUMS" && mv "$work/SHA256SUMS" .)
rm -rf "$work"

say "Testing what was built"
need_release_tools
$venv/bin/python -m pip install -q --disable-pip-version-check -r tests/dist/requirements.txt >&2
make_fixtures
PATH=$PATH:$cache/tools/bin TRIT_SYSROOTS=$cache/tools TRIT=$reference/trit \
    $venv/bin/python -m pytest -q -rsfE tests/dist >&2 || {
    rm "$out/SHA256SUMS"
    die "the files in build/dist failed their tests, and are left without checksums"
}
printf '%s\n' build/dist/*
