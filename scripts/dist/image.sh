# The container image: the Linux archive's program, on a few of Debian's packages.
# shellcheck shell=bash disable=SC2154 # dist.sh sets the variables.

# BusyBox gives the health check its client, and an operator a shell.
image_packages=(libc6 busybox ca-certificates)

# unpack_packages ROOT. Scanners of images read the descriptions in status.d.
unpack_packages() {
    local deb
    mkdir -p "$work/debs" "$1/var/lib/dpkg/status.d"
    as_root apt-get -qq update || true
    (cd "$work/debs" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${image_packages[@]}")
    for deb in "$work"/debs/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x -C "$1" --keep-directory-symlink
        dpkg-deb -f "$deb" >"$1/var/lib/dpkg/status.d/$(dpkg-deb -f "$deb" Package)"
    done
}

# make_root ROOT TREE. The certificates are the package's, and never those that this machine trusts.
make_root() {
    local root=$1 folder applet
    mkdir -p "$root"/{dev,etc/ssl/certs,proc,sys,tmp,usr/{bin,lib,lib64,local/{bin,share/doc/trit}}}
    for folder in bin lib lib64; do
        ln -s usr/$folder "$root/$folder"
    done
    unpack_packages "$root"
    awk 1 "$root"/usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
    rm -rf "$root"/usr/{lib/*/gconv,sbin,share/{ca-certificates,initramfs-tools,lintian,man}}
    for applet in cat df env id ls ps rm sh sleep wget; do
        ln -s busybox "$root/usr/bin/$applet"
    done
    cp -L /etc/debian_version /etc/os-release "$root/etc/"
    printf '%s\n' root:x:0:0::/:/bin/sh trit:x:65532:65532::/data:/bin/sh >"$root/etc/passwd"
    printf '%s\n' root:x:0: trit:x:65532: >"$root/etc/group"
    chmod 1777 "$root/tmp"
    mkdir "$root/usr/share/common-licenses"
    cp /usr/share/common-licenses/{GPL-2,LGPL-2.1,MPL-2.0} "$root/usr/share/common-licenses/"
    cp "$2/bin/trit" "$root/usr/local/bin/"
    cp -r "$2"/share/doc/trit/{copyright,licences} "$root/usr/local/share/doc/trit/"
}

# pack_image TREE. A new volume takes its owner from the image's /data.
pack_image() {
    say "Packing the image"
    make_root "$work/root" "$1"
    mkdir "$work/data"
    plain_tar -cf "$work/layer.tar" -C "$work/root" .
    plain_tar -rf "$work/layer.tar" -C "$work" --owner=65532 --group=65532 ./data
    python3 scripts/dist/image.py "$work/layer.tar" "$version" "$out/trit-$version-oci.tar"
}
