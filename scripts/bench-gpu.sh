#!/usr/bin/env bash
# bench-gpu.sh [DEVICE]: the report of docs/gpu.md. DEVICE is as for --device, and a bare number is a
# Vulkan device's. With TRIT_MODEL it also times that model.
source "$(dirname "$0")/common.sh"

scripts/build.sh
device=vulkan
if have command nvidia-smi && grep -qx 'TRIT_HAS_CUDA:INTERNAL=ON' build/CMakeCache.txt; then
    device=cuda
fi
device=${1:-$device}
[[ $device != [0-9]* ]] || device=vulkan:$device

compile build --target gpu_report
build/gpu_report "$device"
if [[ -n ${TRIT_MODEL:-} ]]; then
    echo
    exec build/trit bench "$TRIT_MODEL" --device "$device"
fi
