#!/usr/bin/env bash
# Builds the Dockerfile with buildah on a stand-in base, and runs the image as the chart would:
# not as root, on a read-only root, with the ServiceAccount's files mounted, against the lab.
# Needs root, buildah and debootstrap. No registry is called.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export BUILDAH_ISOLATION=chroot
store=(buildah --storage-driver vfs --root "$work/store" --runroot "$work/run")

debootstrap --variant=minbase --include=python3,python3-venv bookworm "$work/base" >"$work/log"
# The build must trust what this machine trusts, in case packages come through a proxy.
install -D /etc/ssl/certs/ca-certificates.crt "$work/base/etc/ssl/certs/ca-certificates.crt"
printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n' >"$work/base/etc/pip.conf"

base=$("${store[@]}" from scratch)
"${store[@]}" add --quiet "$base" "$work/base" /
"${store[@]}" config --env PATH=/usr/local/bin:/usr/bin:/bin "$base"
"${store[@]}" commit --quiet --rm "$base" localhost/stand-in
"${store[@]}" bud --pull-never --build-arg BASE_IMAGE=localhost/stand-in --tag localhost/cvk-guard .

container=$("${store[@]}" from --pull-never localhost/cvk-guard)
"${PYTHON:-python3}" -m tools.image_trial "$container" "${store[@]}"
