#!/usr/bin/env bash
# test.sh [check|full|published|soak|fuzz|bundle]: the stages that docs/testing.md describes. Stops at the first that fails.
source "$(dirname "$0")/common.sh"

shopt -s extglob
[[ ${1:-} != full ]] || export TRIT_TEST_FULL=1

stage() {
    say "[$((SECONDS / 60)):$(printf %02d $((SECONDS % 60)))] $*"
}

# unit_tests BUILD [OPTION...]
unit_tests() {
    stage "Unit tests in $1"
    compile "$1"
    ctest --test-dir "$1" --parallel "$(cores)" --output-on-failure --no-tests=error "${@:2}"
}

# end_to_end BUILD MARKS [OPTION...]
end_to_end() {
    stage "End-to-end tests of $1/trit: $2"
    TRIT=$PWD/$1/trit $venv/bin/python -m pytest -q -rsfE -m "$2" "${@:3}"
}

# The slow test restarts Wine, and so runs alone.
windows_tests() {
    local folder=build/windows-x86_64
    stage "The Windows build, under Wine"
    compile $folder --target windows_tests
    scripts/wine.sh start
    ctest --test-dir $folder --parallel "$(cores)" --output-on-failure --no-tests=error
    local pytest=(env "TRIT=$PWD/$folder/trit.exe" "$venv/bin/python" -m pytest -q -rsfE tests/e2e/test_windows.py)
    "${pytest[@]}" -m "not slow" -n "$(cores)" --maxprocesses 4
    [[ -z ${TRIT_TEST_FULL:-} ]] || "${pytest[@]}" -m slow
    scripts/wine.sh stop
}

# Nothing here can run it, so it is not optimised, which saves most of the time.
link_for_macos() {
    stage "Linking for macOS"
    scripts/cross.sh macos-arm64 -DTRIT_WERROR=ON -DCMAKE_BUILD_TYPE=Link \
        -DCMAKE_C_FLAGS_LINK='-O0 -g0 -fno-sanitize=undefined'
    compile build/macos-arm64 --target installable
}

thread_tests() {
    stage "The engine under ThreadSanitizer"
    compile build/threads --target trit test_interleaving test_requests test_disk
    ctest --test-dir build/threads -R '^test_(interleaving|requests|disk)$' --parallel "$(cores)" \
        --output-on-failure --no-tests=error
    TSAN_OPTIONS=suppressions=$PWD/tests/e2e/races.txt \
        end_to_end build/threads "not (release or slow)" -n "$(cores)" --maxprocesses 8 --dist worksteal \
        tests/e2e/test_{serve,serve_!(scarcity),soak}.py # That one brings its own allocator.
}

if [[ ${1:-} == check ]]; then
    need_packages build check
    need_python
    configure build -DTRIT_TESTS=ON
    make_fixtures
    unit_tests build --exclude-regex '\.|scarcity|emulator' # A dot marks an emulated test.
    end_to_end build "not (release or slow)" -n "$(cores)" --maxprocesses 8 --dist loadfile \
        tests/e2e/test_{run,protocols,markup,serve_cache}.py
    stage "All passed"
    exit
fi

if [[ ${1:-} == published ]]; then
    need_python
    scripts/build.sh
    end_to_end build published --capture=no tests/e2e/test_published.py
    exit
fi

if [[ ${1:-} == soak ]]; then
    need_python
    scripts/build.sh
    make_fixtures
    PYTHONPATH=tests/tools exec $venv/bin/python tests/e2e/soak.py "${@:2}"
fi

if [[ ${1:-} == bundle ]]; then
    need_packages build
    need_python
    need_nvcc
    need_vulkan_tools
    configure build "${nvcc_options[@]}" "${vulkan_options[@]}"
    compile build --target trit
    make_fixtures
    exec scripts/doctor-bundle.sh build/trit "$TRIT_FIXTURES" build/trit-doctor.tar.gz
fi

if [[ ${1:-} == fuzz ]]; then
    need_python
    make_fixtures
    exec scripts/fuzz.sh "${@:2}"
fi

scripts/lint.sh # which also installs everything, and configures the builds
make_fixtures
unit_tests build
unit_tests build/sanitize
thread_tests
if can_cross_build; then
    unit_tests build/aarch64
    windows_tests
    link_for_macos
else
    say "Skipped the cross builds, which need Debian on x86-64"
fi
stage "Fuzz targets, briefly"
scripts/fuzz.sh short
workers=(-n "$(cores)" --maxprocesses 8)
end_to_end build/sanitize "not (release or slow or published)" "${workers[@]}" --dist worksteal
need_environment build/aider tests/aider-requirements.txt --no-deps --no-compile
workers+=(--dist loadfile) # a file's tests share their models and their browser
if [[ ${1:-} == full ]]; then
    end_to_end build "not published" "${workers[@]}"
else
    end_to_end build "release and not (slow or published)" "${workers[@]}"
fi
stage "All passed"
