"""Packs a root file system as an image archive that is both an OCI layout and what `docker load` reads.

image.py LAYER.tar VERSION OUTPUT.tar
"""

import gzip
import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path

OCI = "application/vnd.oci.image"
PLATFORM = {"os": "linux", "architecture": "amd64"}
SECOND = 10**9


def settings(version: str) -> dict[str, object]:
    """How a container runs. The server refuses to start until it is given a key, or told to do without."""
    return {
        "User": "65532:65532",
        "Entrypoint": ["/usr/local/bin/trit"],
        "Cmd": ["serve", "bonsai2-2b", "--host", "0.0.0.0"],
        "Env": [
            "PATH=/usr/local/bin:/usr/bin:/bin",
            "HOME=/data",
            "LANG=C.UTF-8",
            "NVIDIA_DRIVER_CAPABILITIES=compute,utility",
        ],
        "WorkingDir": "/data",
        "Volumes": {"/data": {}},
        "ExposedPorts": {"8080/tcp": {}},
        # The first start downloads the model, and failures during the start period do not count.
        "Healthcheck": {
            "Test": ["CMD", "/bin/wget", "-q", "-Y", "off", "-O", "/dev/null", "http://127.0.0.1:8080/health"],
            "Interval": 10 * SECOND,
            "Timeout": 5 * SECOND,
            "StartPeriod": 1800 * SECOND,
            "Retries": 3,
        },
        "Labels": {"org.opencontainers.image.title": "trit", "org.opencontainers.image.version": version},
    }


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def blob_name(data: bytes) -> str:
    return "blobs/" + digest(data).replace(":", "/")


def descriptor(kind: str, data: bytes) -> dict[str, object]:
    return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}


def encode(value: object) -> bytes:
    return json.dumps(value).encode()


def image_files(tar: bytes, version: str) -> dict[str, bytes]:
    layer = gzip.compress(tar, mtime=0)
    config = encode(PLATFORM | {"config": settings(version), "rootfs": {"type": "layers", "diff_ids": [digest(tar)]}})
    manifest = encode(
        {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": descriptor("config.v1+json", config),
            "layers": [descriptor("layer.v1.tar+gzip", layer)],
        }
    )
    names = {"org.opencontainers.image.ref.name": version, "io.containerd.image.name": f"trit:{version}"}
    entry = descriptor("manifest.v1+json", manifest) | {"platform": PLATFORM, "annotations": names}
    for_docker = {"Config": blob_name(config), "RepoTags": [f"trit:{version}"], "Layers": [blob_name(layer)]}
    return {
        "oci-layout": encode({"imageLayoutVersion": "1.0.0"}),
        "index.json": encode({"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": [entry]}),
        "manifest.json": encode([for_docker]),
    } | {blob_name(blob): blob for blob in (manifest, config, layer)}


def main(layer: str, version: str, output: str) -> None:
    with tarfile.open(output, "w") as archive:
        for name, data in image_files(Path(layer).read_bytes(), version).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
