# What the scripts share. Sourcing it moves to the root of the repository. Those that build, run and
# install keep to bash 3.2, which is what macOS has.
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

# Which package manager this system has: apt, brew or termux.
package_manager() {
    if [[ $(uname -o 2>/dev/null) == Android ]]; then
        echo termux
    elif [[ $(uname -s) == Darwin ]]; then
        echo brew
    else
        echo apt
    fi
}

manager=$(package_manager)

# On Apple silicon no tool looks in Homebrew's folder, and it keeps apart what macOS also has.
if [[ $manager == brew ]] && have command brew; then
    brewed=$(brew --prefix)
    export CPATH=${CPATH:+$CPATH:}$brewed/include LIBRARY_PATH=${LIBRARY_PATH:+$LIBRARY_PATH:}$brewed/lib
    export CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$brewed
    for formula in curl libedit zlib; do
        export PKG_CONFIG_PATH=${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$brewed/opt/$formula/lib/pkgconfig
    done
fi

# Prints the packages that the named groups of packages.txt lack, as this system calls them. One that
# is known only in Debian comes out as Debian:NAME.
missing_packages() {
    local group kind name apt brew termux package
    while read -r group kind name apt brew termux; do
        package=${!manager:-Debian:$apt}
        if [[ -n $group && " $* " == *" $group "* && $package != - ]] && ! have "$kind" "$name"; then
            printf '%s ' "$package"
        fi
    done <scripts/packages.txt
}

as_root() {
    if [[ $(id -u) == 0 ]]; then "$@"; else sudo "$@"; fi
}

install_with_apt() {
    local apt=(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    have command apt-get || die "install your system's equivalents of Debian's $*"
    if [[ $(id -u) == 0 ]]; then
        say "Installing the missing system packages: $*"
    else
        have command sudo || die "as root, run: apt-get install $*"
        say "Installing the missing system packages, with sudo: $*"
    fi
    # One unreachable source must not stop an installation from the others.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$@"
}

install_with_brew() {
    have command brew || die "install Homebrew (https://brew.sh), which make then uses to get $*"
    say "Installing the missing packages with Homebrew: $*"
    brew install "$@"
}

install_with_termux() {
    say "Installing the missing Termux packages: $*"
    pkg install -y "$@"
}

need_packages() {
    local missing
    missing=$(missing_packages "$@")
    [[ -n $missing ]] || return 0
    [[ $missing != *Debian:* ]] || die "install your system's equivalents of ${missing% }"
    # shellcheck disable=SC2086 # a list of names
    "install_with_$manager" $missing >&2 </dev/null || die "could not install ${missing% }"
    missing=$(missing_packages "$@")
    [[ -z $missing ]] || die "installed, but not found by this shell's tools: ${missing% }"
}

# need_environment FOLDER REQUIREMENTS [PIP-OPTION...]: a Python environment. Its copy of the
# requirements is made last, and marks it as complete.
need_environment() {
    cmp -s "$2" "$1/requirements.txt" && "$1/bin/python" -c '' && return
    need_packages python
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "the tests and tools need python3 to be version 3.11 or later"
    say "Installing the Python packages of $2 in $1"
    python3 -m venv --clear "$1"
    "$1/bin/python" -m pip install -q --disable-pip-version-check -r "$2" "${@:3}" >&2
    cp "$2" "$1/requirements.txt"
}

need_python() {
    need_environment $venv tests/requirements.txt
}

# Sets nvcc_options, with which a build gets its CUDA back end. Where the system has no CUDA 13, the
# compiler comes from PyPI. Only Linux on x86-64 needs one, since the emulator runs nowhere else.
need_nvcc() {
    local nvcc wheels=tests/cuda/requirements.txt folder=$PWD/build/nvcc
    nvcc_options=(-DTRIT_CUDA=ON)
    [[ $(uname -sm) == "Linux x86_64" ]] || return 0
    nvcc=$(PATH=${CUDA_PATH:-/usr/local/cuda}/bin:$PATH command -v nvcc) || true
    if [[ -z $nvcc || ! $("$nvcc" --version) =~ release\ (1[3-9]|[2-9][0-9])\. ]]; then
        nvcc=$folder/nvidia/cu13/bin/nvcc
        if ! cmp -s $wheels "$folder/requirements.txt"; then
            need_python
            say "Installing NVIDIA's compiler, the packages of $wheels, in build/nvcc"
            rm -rf "$folder"
            $venv/bin/python -m pip install -q --disable-pip-version-check --no-deps \
                --target "$folder" -r $wheels >&2
            cp $wheels "$folder/"
        fi
    fi
    nvcc_options+=(-DTRIT_NVCC="$nvcc" -UTRIT_BIN2C -UTRIT_CUDA_HEADERS)
}

# Sets vulkan_options and vulkan_headers, which give a build cooperative matrices and a driver for them.
# Debian 12's tools are too old for those, so they come from conda-forge where micromamba is at hand.
need_vulkan_tools() {
    local packages=tests/vulkan/conda-packages.txt folder=${TRIT_VULKAN_TOOLS:-$PWD/build/vulkan-tools}
    vulkan_options=(-UTRIT_RECENT_LAVAPIPE) vulkan_headers=/usr/include
    if [[ $(uname -sm) != "Linux x86_64" ]] || ! have command micromamba; then
        say "Without micromamba on x86-64 Linux, Vulkan gets only the system's tools"
        return
    fi
    if ! cmp -s $packages "$folder/packages.txt"; then
        say "Installing the packages of $packages"
        rm -rf "$folder"
        micromamba create -qy -p "$folder" -c conda-forge -f $packages >&2
        mkdir "$folder/headers" # apart from those of other libraries
        cp -r "$folder"/include/{vulkan,vk_video} "$folder/headers/"
        cp $packages "$folder/packages.txt"
    fi
    vulkan_headers=$folder/headers
    vulkan_options=(-DTRIT_GLSLC="$folder/bin/glslc" -DTRIT_VULKAN_HEADERS="$vulkan_headers"
        -DTRIT_RECENT_LAVAPIPE="$folder/share/vulkan/icd.d/lvp_icd.x86_64.json")
}

# Sets TRIT_FIXTURES to the tests' models, which are written again whenever one of the tools changes.
make_fixtures() {
    local stamp
    export TRIT_FIXTURES=$PWD/build/fixtures
    stamp=$(cat tests/tools/{fixtures,packing,synth,vision_fixture,drafters,adapters,chat_fixtures,puppet}.py \
        tests/data/{vision/*.xz,drafters/*.drafts,adapters/*.json,templates/*.jinja} tests/requirements.txt | cksum)
    [[ $(cat "$TRIT_FIXTURES.stamp" 2>/dev/null) != "$stamp" || ! -d $TRIT_FIXTURES ]] || return 0
    rm -rf "$TRIT_FIXTURES" "$TRIT_FIXTURES.stamp"
    $venv/bin/python tests/tools/fixtures.py "$TRIT_FIXTURES"
    $venv/bin/python tests/tools/vision_fixture.py "$TRIT_FIXTURES/vision"
    $venv/bin/python tests/tools/drafters.py "$TRIT_FIXTURES"
    $venv/bin/python tests/tools/adapters.py "$TRIT_FIXTURES/lora"
    $venv/bin/python tests/tools/chat_fixtures.py "$TRIT_FIXTURES/chat"
    echo "$stamp" >"$TRIT_FIXTURES.stamp"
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

# build_target TARGET: in build/, which is configured the first time.
build_target() {
    need_packages build
    [[ -f build/build.ninja || -f build/Makefile ]] || configure build
    compile build --target "$1"
}

# Where make install puts things, as an absolute path. Only bash would have expanded a tilde.
install_prefix() {
    local prefix=${PREFIX:-/usr/local}
    case $prefix in
    /*) echo "$prefix" ;;
    \~ | \~/*) echo "$HOME${prefix:1}" ;;
    *) echo "$PWD/$prefix" ;;
    esac
}

# Lets programs find, or stop finding, the library in one of the system's own folders.
update_loader() {
    [[ -z ${DESTDIR:-} && $(id -u) == 0 && $(install_prefix) =~ ^/usr(/local)?/?$ ]] || return 0
    ! have command ldconfig || ldconfig
}

# The arm64 libraries come from Debian's own archive, which other distributions lay out differently.
can_cross_build() {
    [[ $(uname -m) == x86_64 ]] && grep -qsx 'ID=debian' /etc/os-release
}

# The builds that are tested, and whose compile commands clang-tidy reads.
configure_checked_builds() {
    local checked=(-DTRIT_TESTS=ON -DTRIT_WERROR=ON)
    need_packages build python check test deb "$(can_cross_build && echo cross)"
    need_nvcc
    need_vulkan_tools
    configure build "${checked[@]}" "${nvcc_options[@]}" "${vulkan_options[@]}"
    configure build/sanitize "${checked[@]}" -DTRIT_SANITIZE=address,undefined \
        -DTRIT_TESTS_FULL="${TRIT_TEST_FULL:-OFF}" "${nvcc_options[@]}" -DTRIT_CUDA_ARCHITECTURES='75;80'
    configure build/threads "${checked[@]}" -DTRIT_SANITIZE=thread -DTRIT_CUDA=OFF
    if can_cross_build; then
        scripts/sysroot.sh
        scripts/spirv-cross.sh
        configure build/aarch64 "${checked[@]}" -DTRIT_LAYERS='base;format;compute;model' \
            -DCMAKE_TOOLCHAIN_FILE="$PWD/scripts/aarch64.cmake"
        scripts/cross.sh windows-x86_64 "${checked[@]}" -DTRIT_CUDA=OFF
    fi
}
