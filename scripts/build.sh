#!/usr/bin/env bash
# Builds build/trit. Like all set-up, it writes only to standard error.
source "$(dirname "$0")/common.sh"

build_target trit
