"""Sparse files with what is known of the published files' headers must open. No weight is written or read."""

import collections
import json
import math
import random
import struct

import pytest
import synth
from conftest import DATA
from packing import TYPE_IDS

PUBLISHED = json.loads((DATA / "published-headers.json").read_text())["files"]
BLOCKS = {name: (p.weights, p.block_bytes) for name, p in synth.PACKINGS.items()} | {"Q2_0_legacy": (128, 34)}
BLOCKS |= {name: (1, size) for name, (_, size) in synth.FLOATS.items()}
TOWER = "Ternary-Bonsai-2.5-27B-mmproj-Q8_0.gguf"
# file: its shape, and the types of its matrices, of the recurrent layers' two gates and of the MTP block
MODELS = {
    "Ternary-Bonsai-2-27B-PTQ1_0.gguf": ("bonsai2-27b", "PTQ1_0", "BF16", None),
    "Ternary-Bonsai-2-27B-PQ2_0.gguf": ("bonsai2-27b", "PQ2_0", "BF16", None),
    "Ternary-Bonsai-2.5-27B-PTQ1_0.gguf": ("bonsai2-27b", "PTQ1_0", "F32", None),
    "Ternary-Bonsai-2.5-27B-PTQ1_0-mtp.gguf": ("bonsai2-27b", "PTQ1_0", "F32", "Q4_0"),
    "Ternary-Bonsai-27B-Q2_g64.gguf": ("bonsai-27b", "Q2_0", "Q2_0", None),
    "Ternary-Bonsai-27B, legacy group-128 Q2_0": ("bonsai-27b", "Q2_0_legacy", "Q2_0_legacy", None),
    "Bonsai-8B (Q1_0)": ("bonsai-8b", "Q1_0", None, None),
    "Ternary-Bonsai-2-9B-PQ2_0-MTP-Q8_0.gguf": ("bonsai2-9b", "PQ2_0", "BF16", "Q8_0"),
}


def known_metadata(name):
    entry = PUBLISHED[name]
    inherited = known_metadata(entry["same_as"]) if "same_as" in entry else {}
    return inherited | {key: v for key, v in entry.get("metadata", {}).items() if not isinstance(v[1], dict | None)}


def write_sparse(path, name, filler, tensors):
    """The published keys, with their own types, replace those of `filler`. `tensors` holds (tensor, type)."""
    values = {key: synth.value(v) for key, v in filler.items()}
    for key, (kind, v) in known_metadata(name).items():
        values[key] = (5, struct.pack("<i", v)) if kind == "i32" else synth.value(v)
    header = bytearray(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(values)))
    for key, (tag, data) in values.items():
        header += synth.string(key) + struct.pack("<I", tag) + data
    offset = 0
    for t, kind in tensors:
        header += synth.string(t.name)
        header += struct.pack(f"<I{len(t.shape)}QIQ", len(t.shape), *t.shape, TYPE_IDS[kind], offset)
        weights, size = BLOCKS[kind]
        offset += -(-(math.prod(t.shape) // weights * size) // 32) * 32
    with path.open("wb") as out:
        out.write(header)
        out.truncate(-(-len(header) // 32) * 32 + offset)
    return path


def write_model(path, name):
    model, packed, gates, mtp = MODELS[name]
    shape = synth.SHAPES[model] | ({"mtp_layers": 1} if mtp else {})

    def kind_of(t):
        if ".ssm_alpha" in t.name or ".ssm_beta" in t.name:
            return gates
        return t.dtype if not t.packed else mtp if t.name.startswith(f"blk.{shape['n_layer']}.") else packed

    tensors = [(t, kind_of(t)) for t in synth.tensors(shape)]
    counts = {key.split()[0]: n for key, n in PUBLISHED[name].get("tensors", {}).items()}
    assert not counts or counts == collections.Counter(kind for _, kind in tensors)
    filler = {"general.architecture": shape["arch"]} | synth.hyperparameters(shape)
    filler |= synth.rotation(shape, random.Random(1)) | synth.vocabulary(shape["n_vocab"], shape["tokenizer_pre"])
    if mtp:  # the list of the published keys is that of the file without the block
        PUBLISHED[name]["metadata"].setdefault("qwen35.block_count", ["u32", shape["n_layer"] + 1])
    return write_sparse(path, name, filler, tensors)


def test_every_published_header_is_covered():
    assert {*MODELS, TOWER} == set(PUBLISHED)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens(trit, tmp_path, name):
    model, packed, _, mtp = MODELS[name]
    shape = synth.SHAPES[model]
    report = json.loads(trit("inspect", write_model(tmp_path / "m.gguf", name), "--json").stdout)
    assert (report["packing"], report["layers"]) == (packed, shape["n_layer"])
    assert report["parameters"] == shape["n_params"]
    assert (report["rotation"] or {}).get("block_size") == (shape["hadamard"] or {}).get("block_size")
    assert bool(report["memory"]["drafter_bytes"]) == bool(mtp)


def test_the_tower_fits_its_model(trit, tmp_path):
    vision = synth.SHAPES["bonsai2-27b"]["vision"]
    tensors = [(t, "Q8_0" if t.packed else t.dtype) for t in synth.tower_tensors(vision, "Q8_0")]
    write_sparse(
        tmp_path / TOWER, TOWER, {"general.architecture": "clip"} | synth.tower_hyperparameters(vision), tensors
    )
    name = "Ternary-Bonsai-2.5-27B-PTQ1_0.gguf"
    report = json.loads(trit("inspect", write_model(tmp_path / name, name), "--json").stdout)
    assert [(s["file"], s["used"]) for s in report["sidecars"]] == [(TOWER, True)]
