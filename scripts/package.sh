#!/usr/bin/env bash
# Builds the tarball, and where there is dpkg the .deb, and prints their paths.
source "$(dirname "$0")/common.sh"

kinds=TGZ
if [[ $manager == apt ]] && have command dpkg; then
    need_packages deb
    kinds+=";DEB"
fi
build_target installable
rm -rf build/dist
umask 022
cpack --config build/CPackConfig.cmake -G "$kinds" >/dev/null
rm -rf build/dist/_CPack_Packages
printf '%s\n' build/dist/*
