#!/usr/bin/env bash
# Empties build/, except for benchmark results and what is slow to fetch again.
source "$(dirname "$0")/common.sh"

[[ -d build ]] || exit 0
find build/ -mindepth 1 -maxdepth 1 ! -name bench ! -name peers ! -name venv ! -name sysroot \
    ! -name aider ! -name nvcc ! -name vulkan-tools ! -name cross -exec rm -rf {} +
