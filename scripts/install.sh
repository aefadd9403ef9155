#!/usr/bin/env bash
# Builds, and installs in $PREFIX under any $DESTDIR.
source "$(dirname "$0")/common.sh"

prefix=$(install_prefix)
build_target installable
umask 022
cmake --install build --strip --prefix "$prefix" >/dev/null ||
    die "could not install in ${DESTDIR:-}$prefix; use sudo, or make install PREFIX=~/.local"
update_loader
say "Installed ${DESTDIR:-}${prefix%/}/bin/trit"
