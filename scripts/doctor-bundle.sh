#!/usr/bin/env bash
# doctor-bundle.sh PROGRAM FIXTURES ARCHIVE: packs a Linux trit with its libraries and one packing of
# each fixture, so that `trit doctor` can run on a machine that has nothing but a GPU's driver.
set -euo pipefail

program=$1 fixtures=$2 archive=$3
root=$(dirname "$0")/..
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/trit-doctor
mkdir -p "$bundle"/{lib,fixtures} "$(dirname "$archive")"

strip -o "$bundle/trit" "$program"
install -m 755 "$root/packaging/doctor.sh" "$bundle/doctor.sh"

# The C and C++ libraries stay the machine's own, since its GPU driver is built against those.
ldd "$program" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so/ { print $3 }' |
    xargs -r cp -L -t "$bundle/lib"

for model in dense-1bit-Q1_0 dense-ternary-PQ2_0 hybrid-1bit-Q1_0 rotated-v1-PQ2_0 rotated-v2-PTQ1_0 \
    qwen2-mixed llama-mixed; do
    cp "$fixtures/$model.gguf" "$bundle/fixtures/"
    cp "$fixtures/${model%-*}.tokens" "$bundle/fixtures/$model.tokens"
    cp "$root/tests/data/fixtures/${model%-*}.logits" "$bundle/fixtures/$model.logits"
done

chmod -R u+w,go+rX "$bundle"
tar -C "$stage" --owner=0 --group=0 -cf - trit-doctor | gzip -1 >"$archive"
echo "$archive"
