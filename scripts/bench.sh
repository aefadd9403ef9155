#!/usr/bin/env bash
# Runs bench/compare.py with the arguments given.
source "$(dirname "$0")/common.sh"

need_packages build python bench
need_python
scripts/build.sh
exec $venv/bin/python bench/compare.py "$@"
