#!/usr/bin/env bash
# fuzz.sh [short] [NAME...]: runs each target of tests/fuzz, or those named, for $FUZZ_SECONDS.
# "short" makes a fixed number of runs from a fixed seed instead. test.sh calls it, once it has
# made the fixtures. docs/testing.md has the rest.
source "$(dirname "$0")/common.sh"

out=build/fuzz
export ASAN_OPTIONS=allow_addr2line=1 UBSAN_OPTIONS=print_stacktrace=1
[[ ! -w /dev/shm ]] || export TMPDIR=/dev/shm # half of the targets write a file for each input

short=false
if [[ ${1:-} == short ]]; then
    short=true
    shift
fi
names=("$@")
((${#names[@]})) || mapfile -t names < <(basename -s .c tests/fuzz/fuzz_*.c | cut -d_ -f2-)
for name in "${names[@]}"; do
    [[ -f tests/fuzz/fuzz_$name.c ]] || die "there is no target tests/fuzz/fuzz_$name.c"
done

# Each run of a target first replays its seeds, and the inputs that once found a fault.
fuzz() {
    local name=$1 log=$out/$1.log corpus=$out/corpus/$1 options
    if $short; then
        corpus=$out/corpus-short/$name
        rm -rf "$corpus"
        options=(-seed=1 -runs=3000 -use_cmp=0 -use_memmem=0 -reload=0) # addresses vary
    else
        options=(-max_total_time="${FUZZ_SECONDS:-600}" -entropic_scale_per_exec_time=1)
    fi
    mkdir -p "$corpus"
    if "$out/fuzz_$name" "${options[@]}" -dict="$out/seeds/$name.dict" -timeout=120 \
        -malloc_limit_mb=1024 -artifact_prefix="$out/$name-" "$corpus" "$out/seeds/$name" \
        >"$log" 2>&1; then
        say "$name: $(grep -a DONE "$log")"
    else
        grep -av '^#[0-9]' "$log" | tail -n 80 >&2
        die "fuzz_$name failed; its log is $log"
    fi
}

need_packages build fuzz
configure $out -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS=-D__SANITIZE_ADDRESS__ \
    -DTRIT_SANITIZE=address,undefined,fuzzer-no-link -DTRIT_LAYERS='base;format;text' \
    -DTRIT_TESTS=ON -DTRIT_WERROR=ON
compile $out --target "${names[@]/#/fuzz_}"
PYTHONPATH=tests/tools $venv/bin/python tests/fuzz/seeds.py $out/seeds

export out short
export -f fuzz say die
# shellcheck disable=SC2016
printf '%s\n' "${names[@]}" | xargs -n 1 -P "$(cores)" bash -c 'fuzz "$0"' || exit 1
