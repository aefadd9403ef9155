#!/usr/bin/env bash
# bench-gpu.sh [DEVICE]: the report of docs/gpu.md. DEVICE is as for --device, and a bare number is a
# Vulkan device's. With TRIT_MODEL it also times that model.
source "$(dirname "$0")/common.sh"

device=${1:-$(have command nvidia-smi && echo cuda || echo vulkan)}
[[ $device != [0-9]* ]] || device=vulkan:$device

scripts/build.sh
compile build --target gpu_report
build/gpu_report "$device"
if [[ -n ${TRIT_MODEL:-} ]]; then
    echo
    exec build/trit bench "$TRIT_MODEL" --device "$device"
fi
