"""Writers for GGUF, safetensors and every packing, independent of trit's readers. Needs numpy."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from synth import string, value

Array = NDArray[Any]
Metadata = dict[str, Any]

TYPE_IDS = {
    "F32": 0,
    "F16": 1,
    "Q4_0": 2,
    "Q4_1": 3,
    "Q5_0": 6,
    "Q5_1": 7,
    "Q8_0": 8,
    "Q2_K": 10,
    "Q3_K": 11,
    "Q4_K": 12,
    "Q5_K": 13,
    "Q6_K": 14,
    "I64": 27,
    "BF16": 30,
    "TQ1_0": 34,
    "TQ2_0": 35,
    "Q1_0": 41,
    "Q2_0": 42,
    "Q2_0_legacy": 42,
    "PQ2_0": 142,
    "PTQ1_0": 143,
}


def raw(array: Array) -> Array:
    return np.ascontiguousarray(array).view(np.uint8)


def fields(codes: Array, bits: int) -> Array:
    """Codes along the last axis, packed into bytes with the first code lowest."""
    grouped = codes.reshape(*codes.shape[:-1], -1, 8 // bits)
    return np.asarray(sum(grouped[..., i] << (bits * i) for i in range(8 // bits)))


def base3(codes: Array, runs: list[tuple[int, int]]) -> Array:
    """Each run is (bytes, digits per byte); consecutive codes go to consecutive bytes."""
    out, start = [], 0
    for width, digits in runs:
        run = codes[..., start : start + width * digits].reshape(*codes.shape[:-1], digits, width).astype(np.int32)
        out.append(-(-256 * sum(run[..., p, :] * 3 ** (4 - p) for p in range(digits)) // 243))
        start += width * digits
    return np.concatenate(out, -1).astype(np.uint8)


@dataclass
class Matrix:
    """weight = scale * (step * code - zero) + offset, with one half-precision scale per group of columns."""

    codes: Array
    scale: Array
    step: int
    zero: int
    offset: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __getitem__(self, rows: Array) -> "Matrix":
        offset = None if self.offset is None else self.offset[rows]
        return Matrix(self.codes[rows], self.scale[rows], self.step, self.zero, offset)

    def values(self) -> Array:
        levels = self.codes.reshape(*self.scale.shape, -1).astype(np.float32) * self.step - self.zero
        offset = 0 if self.offset is None else self.offset[..., None]
        return (levels * self.scale[..., None] + offset).reshape(self.shape)

    def blocks(self, kind: str) -> Array:
        size = {"Q2_0": 64, "TQ1_0": 256, "TQ2_0": 256, "Q4_0": 32, "Q4_1": 32, "Q8_0": 32}.get(kind, 128)
        c = self.codes.reshape(len(self.codes), -1, size)
        d = raw(np.repeat(self.scale, c.shape[1] // self.scale.shape[1], 1)[..., None])
        parts: tuple[Array, ...]
        if kind == "Q1_0":
            parts = d, fields(c, 1)
        elif kind in ("Q2_0", "Q2_0_legacy", "PQ2_0"):
            parts = d, fields(c, 2)
        elif kind == "PTQ1_0":
            parts = base3(c, [(16, 5), (8, 5), (2, 4)]), d
        elif kind == "TQ1_0":
            parts = base3(c, [(32, 5), (16, 5), (4, 4)]), d
        elif kind == "TQ2_0":
            parts = fields(c.reshape(len(c), -1, 2, 4, 32).swapaxes(-1, -2).reshape(c.shape), 2), d
        elif kind == "Q8_0":
            parts = d, c ^ 0x80
        else:
            nibbles = c[..., :16] | c[..., 16:] << 4
            parts = (d, nibbles) if self.offset is None else (d, raw(self.offset[..., None]), nibbles)
        return np.concatenate(parts, -1)


@dataclass
class Encoded:
    """A matrix already in its blocks."""

    shape: tuple[int, ...]
    blocks: Array


Tensor = Array | Matrix | Encoded
Tensors = dict[str, tuple[Tensor, str]]  # name: (tensor, type name)


def encode(tensor: Tensor, kind: str) -> Array:
    if isinstance(tensor, Encoded):
        return tensor.blocks
    if isinstance(tensor, Matrix):
        return tensor.blocks(kind)
    if kind == "BF16":  # truncates: callers give values that fit
        return np.asarray((np.ascontiguousarray(tensor, "<f4").view("<u4") >> 16).astype("<u2"))
    return np.ascontiguousarray(tensor, {"F32": "<f4", "F16": "<f2", "U32": "<u4", "I64": "<i8"}[kind])


def hadamard(x: Array, size: int) -> Array:
    """The normalised Walsh-Hadamard transform of each run of `size` values along the last axis."""
    h = np.ones((1, 1), np.float32)
    while len(h) < size:
        h = np.block([[h, h], [h, -h]])
    return np.asarray((x.reshape(-1, size) @ (h / np.float32(size**0.5))).reshape(x.shape))


def rotation_keys(size: int, signs: dict[int, Array], names: list[str]) -> Metadata:
    """The metadata of a version-1 rotated file; `signs` maps each input width to its vector."""
    keys = {
        "version": 1,
        "block_size": size,
        "transform": "normalized-sylvester-walsh-hadamard",
        "axis": "input-last-dimension",
        "sign_mode": "explicit",
        "sign_widths": list(signs),
        "sign_values": [int(s) for vector in signs.values() for s in vector],
        "weight_names": names,
    }
    return {f"prism.hadamard.{key}": v for key, v in keys.items()}


def write_gguf(path: Path, metadata: Metadata, tensors: Tensors) -> None:
    """Shapes are numpy's, slowest axis first."""
    data = [encode(tensor, kind) for tensor, kind in tensors.values()]
    with open(path, "wb") as out:
        out.write(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)))
        for key, v in metadata.items():
            tag, payload = value(v)
            out.write(string(key) + struct.pack("<I", tag) + payload)
        offset = 0
        for (name, (tensor, kind)), array in zip(tensors.items(), data, strict=True):
            shape = tensor.shape[::-1]
            out.write(string(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, TYPE_IDS[kind], offset))
            offset += -(-array.nbytes // 32) * 32
        for array in data:
            out.write(bytes(-out.tell() % 32) + array.tobytes())
        out.write(bytes(-out.tell() % 32))


def write_zero_means(path: Path, layers: list[int], width: int) -> None:
    """A file for --kv-mean-center that switches centring off."""
    tensors: Tensors = {f"kv_bar.blk.{i}.k": (np.zeros(width, np.float32), "F32") for i in layers}
    write_gguf(path, {"general.type": "kv-mean-center", "kv_mean_center.k_rot": False}, tensors)


def write_safetensors(path: Path, tensors: Tensors, flavour: str = "pt") -> None:
    header: Metadata = {"__metadata__": {"format": flavour}}
    data, offset = [], 0
    for name, (tensor, kind) in tensors.items():
        data.append(encode(tensor, kind).tobytes())
        header[name] = {"dtype": kind, "shape": list(tensor.shape), "data_offsets": [offset, offset + len(data[-1])]}
        offset += len(data[-1])
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(data))
