#!/usr/bin/env bash
# Builds build/trit with its CUDA back end, and the emulator that it can run on without a card.
source "$(dirname "$0")/common.sh"

[[ $(uname -sm) == "Linux x86_64" ]] || die "the CUDA emulator needs Linux on x86-64"
need_packages build test
need_nvcc
configure build -DTRIT_TESTS=ON "${nvcc_options[@]}"
compile build --target trit cuda_emulator
say "Now run: LD_LIBRARY_PATH=build/cuda-emulator build/trit COMMAND --device cuda"
