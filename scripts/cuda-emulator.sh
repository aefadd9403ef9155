#!/usr/bin/env bash
# Builds build/trit with its CUDA back end, and the emulator that it can run on without a card.
source "$(dirname "$0")/common.sh"

need_packages build test
configure build -DTRIT_TESTS=ON
compile build --target trit cuda_emulator
say "Now run: LD_LIBRARY_PATH=build/cuda-emulator build/trit COMMAND --device cuda"
