#!/usr/bin/env python3
"""Write the small random-weight vision-language model of tests/data/vision/README.md. Needs numpy.

vision_fixture.py OUT   always the same files; tests may also call write(OUT)
"""

import argparse
import json
import lzma
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import fixtures
import numpy as np
import synth
from packing import Array, Metadata, Tensors, write_safetensors

DATA = synth.DATA / "vision"
TEXT = fixtures.Spec(
    "qwen35", ("PQ2_0",), (), ff=256, layers=4, heads=2, kv_heads=1, head_dim=256, key_heads=1, value_heads=2, block=256
)
MMPROJ_TYPES = ("Q8_0", "F16", "BF16")

WORDS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
MARKERS = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
FIRST_ADDED = TEXT.vocab - 3 - len(MARKERS) - len(WORDS)
START, END, PAD, VIDEO_PAD = range(TEXT.vocab - 3 - len(MARKERS), TEXT.vocab - 3)
TOKENS = [*range(40, 45), START, PAD, END, *range(70, 190, 10), START, PAD, END, *range(5, 245, 20)]

# Width and height. The first three need no resizing.
PICTURES = {"first": (320, 224), "second": (192, 384), "large": (480, 352), "odd-1": (150, 100), "odd-2": (203, 371)}
PROMPTS = {"even": ("first", "second"), "odd": ("odd-1", "odd-2")}  # the pictures behind the pads of TOKENS


@dataclass(frozen=True)
class Tower:
    embd: int
    ff: int
    heads: int
    grid: int
    layers: int = 2


SMALL = Tower(embd=96, ff=112, heads=4, grid=12)  # small enough to commit once converted
WIDE = Tower(embd=288, ff=304, heads=4, grid=48)  # the 27B's head size and position table


def picture(width: int, height: int, seed: int = 0) -> Array:
    """Blocks of colour under a gradient and noise, so that no two patches are alike."""
    rng = np.random.RandomState([width, height, seed])
    y, x = np.mgrid[:height, :width]
    blocks = rng.randint(160, size=(height // 23 + 1, width // 19 + 1, 3))[y // 23, x // 19]
    return np.asarray(blocks + ((x + 2 * y) // 4 % 48)[..., None] + rng.randint(48, size=blocks.shape), np.uint8)


def png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(rgb: Array) -> bytes:
    """A file of 8-bit pixels, given as [row][column][channel]."""
    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rgb.astype(np.uint8)))
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + png_chunk(b"IDAT", pixels) + png_chunk(b"IEND", b"")


def black_png(width: int, height: int) -> bytes:
    """Of one bit a pixel, so that a huge one is quick to make."""
    header = struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    rows = zlib.compress(bytes(height * (1 + math.ceil(width / 8))))
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + png_chunk(b"IDAT", rows) + png_chunk(b"IEND", b"")


def tower_weights(t: Tower) -> dict[str, Array]:
    """Under Hugging Face's names. Few distinct values, which every float type holds and which compress well."""
    rng, weights = np.random.RandomState(t.embd), {}

    def values(rms: float, *shape: int) -> Array:
        return np.asarray(rng.randint(-3, 4, shape) * rms / 2, np.float32)

    def linear(name: str, rows: int, *shape: int, gain: float = 1) -> None:
        step = 2.0 ** round(math.log2(gain / math.prod(shape) ** 0.5))
        weights[f"{name}.weight"], weights[f"{name}.bias"] = values(step, rows, *shape), values(0.25, rows)

    def norm(name: str) -> None:
        weights[f"{name}.weight"], weights[f"{name}.bias"] = 1 + values(0.25, t.embd), values(0.25, t.embd)

    linear("patch_embed.proj", t.embd, 3, 2, 16, 16, gain=2)
    weights["pos_embed.weight"] = values(0.5, t.grid**2, t.embd)
    for i in range(t.layers):
        norm(f"blocks.{i}.norm1")
        linear(f"blocks.{i}.attn.qkv", 3 * t.embd, t.embd, gain=1.2)
        linear(f"blocks.{i}.attn.proj", t.embd, t.embd)
        norm(f"blocks.{i}.norm2")
        linear(f"blocks.{i}.mlp.linear_fc1", t.ff, t.embd)
        linear(f"blocks.{i}.mlp.linear_fc2", t.embd, t.ff)
    norm("merger.norm")
    linear("merger.linear_fc1", 4 * t.embd, 4 * t.embd)
    linear("merger.linear_fc2", TEXT.embd, 4 * t.embd)
    return weights


def vocabulary(size: int, pre: str) -> Metadata:
    """The other fixtures', with Qwen3.5's template and the tokens that it writes."""
    keys = synth.vocabulary(size, pre)
    keys["tokenizer.ggml.tokens"][FIRST_ADDED:-3] = WORDS + MARKERS
    keys["tokenizer.ggml.token_type"][FIRST_ADDED:-3] = [4] * len(WORDS) + [3] * len(MARKERS)
    return keys | {"tokenizer.chat_template": (synth.DATA / "templates/qwen3.5.jinja").read_text()}


def update_json(path: Path, changes: Metadata) -> None:
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes, indent=1))


def add_tokens(folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    model, added = tokenizer["model"], tokenizer["added_tokens"]
    ours = [added[0] | {"id": model["vocab"].pop(t), "content": t, "special": t in MARKERS} for t in WORDS + MARKERS]
    update_json(folder / "tokenizer.json", {"model": model, "added_tokens": ours + added})


def add_tensors(folder: Path, tensors: Tensors) -> None:
    """As one more shard."""
    write_safetensors(folder / "model-vision.safetensors", tensors)
    if (folder / "model.safetensors").exists():
        (folder / "model.safetensors").rename(folder / "model-text.safetensors")
    shards: dict[str, str] = {}
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            names = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
        shards |= {name: path.name for name in names if name != "__metadata__"}
    update_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": shards})


def add_tower(folder: Path, t: Tower, mlx: bool = False) -> None:
    weights = tower_weights(t)
    if mlx:  # whose convolutions have their channels last
        weights["patch_embed.proj.weight"] = weights["patch_embed.proj.weight"].transpose(0, 2, 3, 4, 1)
    prefix, kind = ("vision_tower.", "F16") if mlx else ("model.visual.", "BF16")
    add_tensors(folder, {prefix + name: (w, kind) for name, w in weights.items()})
    add_tokens(folder)
    patches = {"patch_size": 16, "temporal_patch_size": 2}
    tower = patches | {
        "depth": t.layers,
        "hidden_size": t.embd,
        "hidden_act": "gelu_pytorch_tanh",
        "intermediate_size": t.ff,
        "num_heads": t.heads,
        "in_channels": 3,
        "spatial_merge_size": 2,
        "out_hidden_size": TEXT.embd,
        "num_position_embeddings": t.grid**2,
        "deepstack_visual_indexes": [],
    }
    ids = {"vision_start": START, "vision_end": END, "image": PAD, "video": VIDEO_PAD}
    config = {"architectures": ["Qwen3_5ForConditionalGeneration"], "vision_config": tower}
    update_json(folder / "config.json", config | {f"{name}_token_id": i for name, i in ids.items()})
    processor = {
        "image_processor_type": "Qwen2VLImageProcessorFast",
        "size": {"shortest_edge": 65536, "longest_edge": 16777216},
        "merge_size": 2,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    update_json(folder / "preprocessor_config.json", patches | processor)


def write_faulty(out: Path, good: bytes) -> None:
    """Copies of an mmproj file, each with one value changed."""

    def entry(key: str, v: object) -> bytes:
        tag, data = synth.value(v)
        return synth.string(f"clip.{key}") + struct.pack("<I", tag) + data

    flags = synth.string("clip.vision.is_deepstack_layers") + struct.pack("<IIQ", 9, 7, SMALL.layers)
    changes = {"deepstack": (flags + b"\0\0", flags + b"\0\1"), "projector": (b"qwen3vl_merger", b"qwen2vl_merger")}
    for name, key, right, wrong in (
        ("patch", "patch_size", 16, 14),
        ("heads", "attention.head_count", SMALL.heads, 5),
        ("shape", "feed_forward_length", SMALL.ff, 128),
        ("missing", "block_count", SMALL.layers, 3),
        ("stray", "block_count", SMALL.layers, 1),
    ):
        changes[name] = entry(f"vision.{key}", right), entry(f"vision.{key}", wrong)
    for name, (old, new) in changes.items():
        (out / f"bad-{name}.gguf").write_bytes(good.replace(old, new, 1))


def write(out: Path) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    model = fixtures.Model("vision", TEXT)
    with mock.patch.object(fixtures, "vocabulary", vocabulary):
        model.write_gguf(out / "model-PQ2_0.gguf", "PQ2_0")
        model.write_hf(out / "hf")
        model.write_hf(out / "wide")
        model.write_mlx(out / "mlx")
    add_tower(out / "hf", SMALL)
    add_tower(out / "wide", WIDE)
    add_tower(out / "mlx", SMALL, mlx=True)
    for packed in DATA.glob("mmproj-*.gguf.xz"):
        (out / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
        if "Q8_0" in packed.name:
            write_faulty(out, (out / packed.stem).read_bytes())
    for name, size in PICTURES.items():
        (out / f"{name}.png").write_bytes(png(picture(*size)))
        picture(*size).tofile(out / f"{name}.rgb")
    (out / "tokens").write_text(",".join(map(str, TOKENS)))
    return out


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    write(parser.parse_args().out)
