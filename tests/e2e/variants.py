"""Small models for a test to alter before it writes them."""

import copy
import functools
import json
import struct
from dataclasses import dataclass
from unittest import mock

import fixtures
import packing

SPECS = {
    "dense": fixtures.Spec("qwen3", ("Q1_0",), (), embd=128, ff=128, layers=1, heads=2, kv_heads=1, head_dim=64),
    "untied": fixtures.Spec("qwen35", ("PQ2_0",), (), embd=256, ff=512, heads=2, kv_heads=1, value_heads=4, block=256),
    "tied": fixtures.Spec(
        "qwen35", ("PQ2_0",), (), embd=256, ff=512, heads=2, kv_heads=1, value_heads=4, block=256, tied=True
    ),
}


@dataclass
class Gguf:
    metadata: dict
    tensors: dict

    def write(self, path, **changes):
        """A change to None removes the key."""
        metadata = {key: value for key, value in (self.metadata | changes).items() if value is not None}
        # The writer takes an array's type from its first element.
        empty = (9, struct.pack("<IQ", 8, 0)), (9, struct.pack("<IQ", 5, 0))
        value = packing.value
        with mock.patch.object(packing, "value", lambda v: empty[v == ()] if v in ([], ()) else value(v)):
            packing.write_gguf(path, metadata, self.tensors)
        return path


@functools.cache
def _original(name):
    return Gguf(*fixtures.Model(name, SPECS[name]).gguf(SPECS[name].types[0]))


def gguf(name="dense"):
    """`dense`, or a rotated hybrid with an `untied` (version 1) or `tied` (version 2) head."""
    return copy.deepcopy(_original(name))


def folder(path, container, name="dense"):
    model = fixtures.Model(name, SPECS[name])
    (model.write_mlx if container == "mlx" else model.write_hf)(path)
    return path


def edit_json(path, **changes):
    """A change to None removes the key."""
    path.write_text(json.dumps({k: v for k, v in (json.loads(path.read_text()) | changes).items() if v is not None}))


class Safetensors:
    def __init__(self, path):
        raw = path.read_bytes()
        start = 8 + struct.unpack_from("<Q", raw)[0]
        self.path, self.header, self.data = path, json.loads(raw[8:start]), bytearray(raw[start:])

    def fill(self, name, pattern):
        begin, end = self.header[name]["data_offsets"]
        self.data[begin:end] = pattern * ((end - begin) // len(pattern))

    def save(self):
        text = json.dumps(self.header).encode()
        self.path.write_bytes(struct.pack("<Q", len(text)) + text + self.data)
