#!/usr/bin/env bash
# Removes what install.sh puts in $PREFIX, of any version. It needs no build, and leaves models.
source "$(dirname "$0")/common.sh"
shopt -s nullglob

root=${DESTDIR:-}$(install_prefix)
[[ -e $root/bin/trit ]] || die "trit is not installed in $root; give the PREFIX that it was installed with"
cd "$root"
rm -f bin/trit include/trit.h lib/systemd/system/trit.service share/man/man1/trit.1 \
    share/{bash-completion/completions/trit,zsh/site-functions/_trit,fish/vendor_completions.d/trit.fish}
rm -rf share/doc/trit
for folder in lib lib64 lib/*-linux-*; do
    rm -f "$folder"/libtrit.* "$folder"/pkgconfig/trit{,-static}.pc
    rm -rf "$folder/cmake/trit"
done
cd "$OLDPWD"
update_loader
say "Removed trit from $root"
