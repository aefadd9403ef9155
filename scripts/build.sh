#!/usr/bin/env bash
# Builds build/trit. Like all set-up, it writes only to standard error.
source "$(dirname "$0")/common.sh"

need_packages build
[[ -f build/build.ninja || -f build/Makefile ]] || configure build
compile build --target trit
