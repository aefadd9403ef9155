#!/usr/bin/env bash
# bench-gpu.sh [N]: the report of docs/gpu.md, on Vulkan device N or the best one. With TRIT_MODEL it
# also times that model.
source "$(dirname "$0")/common.sh"

scripts/build.sh
compile build --target gpu_report
build/gpu_report "$@"
if [[ -n ${TRIT_MODEL:-} ]]; then
    echo
    exec build/trit bench "$TRIT_MODEL" --device "vulkan${1:+:$1}"
fi
