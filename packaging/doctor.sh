#!/bin/sh
# Checks and times every device of this machine, in at most ten minutes; --quick takes less. It prints
# a report and writes trit-doctor.json in the current folder. It needs no network and installs nothing.
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd) || exit
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$here/trit" doctor --fixtures "$here/fixtures" --out trit-doctor.json "$@"
