#!/usr/bin/env bash
# wine.sh run PROGRAM [ARGUMENT...] runs a Windows program under Wine, in the caller's folder.
# wine.sh start readies Wine for that, and wine.sh stop ends all that it runs. The Windows that it
# makes is in build/wine, apart from the user's own.
here=$PWD
source "$(dirname "$0")/common.sh"

export WINEPREFIX=$PWD/build/wine WINEDEBUG=${WINEDEBUG:--all}
# Wine would offer to download the first two, and the third writes menu entries at home.
export WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe=;${WINEDLLOVERRIDES:-}"
export LC_ALL=C.UTF-8 # The names of files are in the locale's encoding.

# The first program would start Wine's services, and they would hold its pipes open. So they are
# started here, and stay for a minute after the last program. A second server refuses to start.
start() {
    mkdir -p "$WINEPREFIX"
    exec {lock}>"$WINEPREFIX.lock"
    flock "$lock"
    if wineserver -p60; then
        wine wineboot
    fi </dev/null >/dev/null 2>&1 {lock}>&-
    exec {lock}>&-
}

case ${1:-} in
start)
    need_packages wine
    start
    ;;
run)
    have command wine || need_packages wine
    start
    cd "$here"
    exec wine "${@:2}"
    ;;
stop) wineserver -k || true ;;
*) die "usage: wine.sh start|stop|run PROGRAM [ARGUMENT...]" ;;
esac
