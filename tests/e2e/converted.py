"""The files of tests/data/converted, and other models as those tools would write them."""

import functools
import struct
import tarfile
from pathlib import Path

import numpy as np
import packing

DATA = Path(__file__).resolve().parents[1] / "data" / "converted"
TOKENS = ",".join(map(str, range(40, 280, 20)))
PARTS = [f"split-0000{number}-of-00003.gguf" for number in (1, 2, 3)]


@functools.cache
def files():
    with tarfile.open(DATA / "files.tar.xz") as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def unpack(folder, *names):
    """Returns the path of the first."""
    for name in names:
        (folder / name).write_bytes(files()[name])
    return folder / names[0]


def logits(trit, model, *flags):
    out = Path(trit.env["HOME"], "logits")
    trit("logits", model, "--tokens", TOKENS, "--out", out, *flags)
    return out.read_bytes()


def error(data, architecture):
    ours, theirs = np.frombuffer(data, "<f4"), np.fromfile(DATA / f"{architecture}.logits", "<f4")
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def read(path):
    """The metadata and the tensors of a file, with each tensor still in its blocks."""
    data, at = Path(path).read_bytes(), 8

    def take(kind):
        nonlocal at
        if kind == 8:
            size = take(10)
            at += size
            return data[at - size : at].decode()
        if kind == 9:
            kind = take(4)
            return [take(kind) for _ in range(take(10))]
        form = "<" + "BbHhIif?..Qqd"[kind]
        at += struct.calcsize(form)
        return struct.unpack_from(form, data, at - struct.calcsize(form))[0]

    n_tensors, n_keys = take(10), take(10)
    metadata = {take(8): take(take(4)) for _ in range(n_keys)}
    table = [(take(8), [take(10) for _ in range(take(4))], take(4), take(10)) for _ in range(n_tensors)]
    blocks = np.frombuffer(data, np.uint8, offset=-(-at // 32) * 32)
    ends = [entry[3] for entry in table[1:]] + [len(blocks)]
    kinds = {number: kind for kind, number in reversed(packing.TYPE_IDS.items())}
    return metadata, {
        name: (packing.Encoded(tuple(dims[::-1]), blocks[start:end]), kinds[kind])
        for (name, dims, kind, start), end in zip(table, ends, strict=True)
    }


def split(source, folder, stem, count=3):
    """Deals a file's tensors out to parts, with the keys of llama-gguf-split. Returns their paths."""
    metadata, tensors = read(source)
    paths = [folder / f"{stem}-{i + 1:05}-of-{count:05}.gguf" for i in range(count)]
    for i, path in enumerate(paths):
        keys = {"split.no": i, "split.count": count, "split.tensors.count": len(tensors)}
        packing.write_gguf(path, ({} if i else metadata) | keys, dict(list(tensors.items())[i::count]))
    return paths


def fuse(tensors, name, *pieces):
    """Stacks the rows of the pieces, which are then gone."""
    taken = [tensors.pop(piece) for piece in pieces]
    blocks = np.concatenate([np.frombuffer(packing.encode(t, kind).tobytes(), np.uint8) for t, kind in taken])
    shape = (sum(t.shape[0] for t, _ in taken), *taken[0][0].shape[1:])
    tensors[name] = packing.Encoded(shape, blocks), taken[0][1]
