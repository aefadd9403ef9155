#!/usr/bin/env bash
# lint.sh [fix]: runs every check and fails if any did; "fix" reformats instead.
source "$(dirname "$0")/common.sh"

mapfile -t c_files < <(find include src tests bench examples -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' | sort)
mapfile -t tools < <(find bench python scripts tests -name '*.py' ! -name 'test_*' ! -path 'tests/e2e/*' ! -path 'tests/dist/*' | sort)
failed=()

check() {
    say "$1"
    "${@:2}" || failed+=("$1")
}

no_merge_markers() {
    ! grep -rnIE '^(<{7}|>{7}) ' --exclude-dir='build*' --exclude-dir=.git .
}

# base/json.h says why.
no_unsafe_jansson() {
    ! grep -rnE '\bjson_(load[a-z_]*|unpack[a-z_]*|(deep_)?copy|dumps)\(' src | grep -v '^src/base/json.c:'
}

# javascript fmt|lint [OPTION...]: deno.json lists the files that are exempt.
javascript() {
    find web tests -name '*.js' -print0 |
        DENO_NO_UPDATE_CHECK=1 DENO_DIR=build/deno-cache xargs -0 $venv/bin/deno "$@" --quiet --permit-no-files
}

# Outside base/os, a file includes only the headers of ISO C, the compiler's intrinsics and the
# declared dependencies, and reaches the system through none of them. A name with empty brackets is
# taken for a comment's, unless the function has no arguments.
only_os_calls_the_system() {
    local iso='assert|ctype|errno|fenv|float|inttypes|limits|locale|math|setjmp|signal|std[a-z]*|string|time|wchar|wctype'
    local others='arm_neon|immintrin|cuda|cuda_fp16|gif_lib|histedit|jansson|jerror|jpeglib|pcre2|png|utf8proc|zlib'
    local folders='curl|event2|libexif|vulkan|webp'
    local calls='f?open|fdopen|freopen|gzopen|popen|fileno|close|pread|pwrite|f?l?stat|access|rename|remove|unlink'
    calls+='|mkdir|mk[ds]temp|mkostemp|realpath|flock|f(un)?lockfile|fcntl|ioctl|isatty|poll|(get|set|unset|put)env'
    calls+='|system|exec[lv][pe]?|posix_[a-z_]*|pthread_[a-z_]*|kill|raise|signal|sig[a-z]*(set|mask|action|wait)'
    calls+='|clock_gettime|nanosleep|u?sleep|(gm|local)time(_r)?|mmap|sysconf|dl(open|sym)'
    calls+='|socket|send|recv|[gs]etsockopt|getsockname|get(addr|name)info|inet_(pton|ntop)'
    local found
    found=$({
        grep -rnE '^ *# *include *<' src | grep -vE "<(($iso|$others)\\.h|($folders)/[^>]*)>"
        grep -rnE --include='*.[ch]' "(^|[^[:alnum:]_.>])(($calls)\\([^)]|(read|write)\\([a-z_>.-]*fd,|(v?fork|tmpfile)\\(\\))" src
    } | grep -v '^src/base/os/' || true)
    [[ -z $found ]] || { echo "$found" && false; }
}

compiles() {
    grep -qF "\"file\": \"$PWD/$2\"" "$1/compile_commands.json"
}

# foreign_flags windows|darwin prints how zig compiles for that system. Its own clang is too new to
# share a command with clang-tidy, but its headers will do. Nothing there needs the intrinsics, which
# would take most of the time.
foreign_flags() {
    local cache=${TRIT_CROSS_CACHE:-build/cross}
    local flags="-std=c11 -Iinclude -Isrc -nostdlibinc -isystem $cache/zig/ziglang/lib/libc/include/any-$1-any"
    if [[ $1 == darwin ]]; then
        echo "$flags --target=arm64-apple-macos13"
    else
        echo "$flags --target=x86_64-w64-windows-gnu -Itests/unit -isystem $cache/windows-x86_64/include" \
            -D_WIN32_WINNT=0x0a00 -D__MSVCRT_VERSION__=0xe00 -DWIN32_LEAN_AND_MEAN -DNOGDI -D__X86INTRIN_H
    fi
}

# Prints the arguments of each run of clang-tidy. A file is read as this machine compiles it, and as
# the cross build does if it has code for Arm. The CUDA kernels are read as the emulator compiles them.
# bench/, examples/ and the files of other systems are compiled outside these builds.
tidy_jobs() {
    local file
    for file in "${c_files[@]}"; do
        [[ $file != *.h ]] || continue
        if can_cross_build && compiles build/aarch64 "$file" &&
            { ! compiles build "$file" || grep -q __aarch64__ "$file"; }; then
            echo "-p build/aarch64/tidy $file"
        fi
        if compiles build "$file"; then
            echo "-p build/tidy $file"
        elif [[ $file == bench/* ]]; then
            echo "$file -- -fopenmp -march=native"
        elif [[ $file == examples/* ]]; then
            echo "$file -- -Iinclude"
        elif can_cross_build && [[ $file == */darwin/* ]]; then
            echo "$file -- $(foreign_flags darwin)"
        elif can_cross_build && compiles build/windows-x86_64 "$file"; then
            echo "$file -- $(foreign_flags windows)"
        fi
    done
}

# clang-tidy gets the compile commands without GCC's optimiser flags, which it rejects.
tidy() {
    local build
    for build in build $(can_cross_build && echo build/aarch64); do
        mkdir -p "$build/tidy"
        sed -E 's/ -f(no-)?(tree|ipa|ira|sched)[^ ]*//g' "$build/compile_commands.json" \
            >"$build/tidy/compile_commands.json"
    done
    tidy_jobs | xargs -L 1 -P "$(cores)" clang-tidy --quiet 2>&1 |
        { grep -Ev '^[0-9]+ warnings? generated' || true; }
}

if [[ ${1:-} == fix ]]; then
    need_packages test
    need_python
    clang-format -i "${c_files[@]}"
    javascript fmt
    $venv/bin/ruff check --quiet --select I --fix .
    exec $venv/bin/ruff format --quiet .
fi

configure_checked_builds
need_python
check "merge markers" no_merge_markers
check Jansson no_unsafe_jansson
check "OS seam" only_os_calls_the_system
check clang-format clang-format --dry-run --Werror "${c_files[@]}"
check "ruff format" $venv/bin/ruff format --quiet --diff .
check "ruff check" $venv/bin/ruff check --quiet .
check "deno fmt" javascript fmt --check
check "deno lint" javascript lint
check mypy $venv/bin/mypy --no-error-summary "${tools[@]}"
check shellcheck shellcheck --external-sources --source-path=SCRIPTDIR scripts/{,*/}*.sh deploy/*.sh .ci/run \
    packaging/install/install.sh packaging/debian/p{ostinst,rerm,ostrm} packaging/completions/trit.bash
check clang-tidy tidy
((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
