#!/usr/bin/env bash
# bench-gpu.sh [DEVICE]: `trit doctor`, on every device or on one. DEVICE is as for --device, and a
# bare number is a Vulkan device's. With TRIT_MODEL it also times that model.
source "$(dirname "$0")/common.sh"

scripts/build.sh
device=${1:-auto}
[[ $device != [0-9]* ]] || device=vulkan:$device

build/trit doctor --device "$device"
if [[ -n ${TRIT_MODEL:-} ]]; then
    echo
    exec build/trit bench "$TRIT_MODEL" --device "$device"
fi
