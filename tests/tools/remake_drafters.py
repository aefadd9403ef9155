#!/usr/bin/env python3
"""Make the references in tests/data/drafters, which its README describes.

    remake_drafters.py HARNESS [NAME...]

Needs numpy, mlx and mlx-dspark. HARNESS is a program around llama.cpp's own drafting code, which
that page specifies. Both oracles get F32 copies of the fixtures, with any rotation multiplied out.
"""

import argparse
import importlib
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from drafters import BLOCKS, BlockDrafter, MtpModel, values
from fixtures import SPECS, D, Model
from packing import Array, Tensors, hadamard, write_gguf

DATA = Path(__file__).resolve().parent.parent / "data/drafters"
ANCHORS = (3, 62, 99)  # their positions; the second block crosses into the next page
MTP_DRAFTS = 8


def in_floats(tensors: Tensors) -> Tensors:
    return {name: (np.asarray(values(t), np.float32), "F32") for name, (t, _) in tensors.items()}  # type: ignore[arg-type]


def unpack(model: Model, path: Path) -> None:
    """Writes the model in F32 and unrotated, and leaves it that way."""
    s, head = model.spec, in_floats(model.mtp_block()) if model.spec.mtp else {}
    tiled = np.arange(s.value_heads * D).reshape(s.key_heads, -1, D).swapaxes(0, 1).ravel()
    for name, tensor in model.tensors.items():
        plain = values(tensor)
        if model.rotated(name):
            plain = hadamard(plain, s.block) * model.signs[plain.shape[1]]
        model.tensors[name] = plain[:, tiled] if "out_proj" in name else plain
    model.spec, model.types = replace(s, block=0), {}
    model.mtp_block = lambda: head  # type: ignore[method-assign]
    model.write_gguf(path, "F32")


def ask_llama(harness: Path, kind: str, target: Model, drafts: int, work: Path) -> Array:
    unpack(target, work / "target.gguf")
    rows = []
    for anchor in ANCHORS:
        command = [harness, kind, work / "target.gguf", work / "drafter.gguf", drafts, work / "out"]
        done = subprocess.run([*map(str, command + target.tokens[: anchor + 1])], capture_output=True, check=False)
        if done.returncode:
            raise SystemExit(f"{harness}: status {done.returncode}\n{done.stderr.decode()[-2000:]}")
        rows.append(np.fromfile(work / "out", np.float32))
    return np.concatenate(rows)


def ask_mlx(drafter: BlockDrafter, target: Model, work: Path) -> Array:
    """mlx-dspark reads the drafter's file, runs the target with mlx-lm, and takes the taps itself."""
    mx = importlib.import_module("mlx.core")
    convert, load, wrapper = (importlib.import_module(f"mlx_dspark.{m}") for m in ("gguf_convert", "load", "target"))
    unused: Tensors = {"token_embd.weight": (np.zeros((target.spec.vocab, target.spec.embd), np.float32), "F32")}
    write_gguf(work / "drafter.gguf", drafter.metadata(True), in_floats(drafter.table(True)) | unused)
    folder = convert.convert_dspark_gguf(work / "drafter.gguf", work / "converted")
    net, config = load.load_drafter(str(folder), quantize=False)
    net.set_dtype(mx.float32)  # the converter's BF16 holds these weights exactly
    target.write_hf(work / "target")
    model = wrapper.Target(importlib.import_module("mlx_lm.utils").load_model(work / "target")[0], None)
    net.embed_tokens = None
    net.bind_embed(model.draft_embed)
    net.bind_lm_head(model.lm_head_proj)
    net.ctx_window = drafter.block.keys.get("context_length", 4096) - config.block_size

    rows = []
    for anchor in ANCHORS:
        caches, token = net.make_ctx_cache(), target.tokens[anchor]
        taps = model.run(mx.array([target.tokens[:anchor]]), model.make_cache(), config.target_layer_ids)[1]
        net.update_context(taps, 0, caches)
        block = mx.array([[token] + [config.mask_token_id] * (config.block_size - 1)])
        hidden = net.backbone(net.embed(block), anchor, caches)[0]
        logits = net.compute_logits(hidden)
        drafts = net.sample_block(logits, token)
        before = mx.concatenate([mx.array([token]), drafts[:-1]]).astype(mx.int32)
        confidence = mx.sigmoid(net.confidence_logits(hidden, before))
        rows.append(np.column_stack([drafts, confidence, logits + net.markov_head.step_bias(before)]))
    return np.concatenate(rows)


def reference(name: str, harness: Path, work: Path) -> Array:
    block = next((b for b in BLOCKS if b.name == name), None)
    if not block:
        target = Model(name, SPECS[name]) if name in SPECS else MtpModel(name)
        return ask_llama(harness, "mtp", target, MTP_DRAFTS, work)
    drafter, target = BlockDrafter(block), Model(block.target, SPECS[block.target])
    if block.snr:
        return ask_mlx(drafter, target, work)
    write_gguf(work / "drafter.gguf", drafter.metadata(False), in_floats(drafter.table(False)))
    from_anchor = block.kind == "dspark" and block.keys.get("sample_from_anchor", True)
    return ask_llama(harness, block.kind, target, block.size - (not from_anchor), work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("harness", type=Path)
    parser.add_argument("names", nargs="*", default=[*(b.name for b in BLOCKS), "rotated-v2", "mtp", "mtp-own"])
    args = parser.parse_args()
    DATA.mkdir(exist_ok=True)
    for name in args.names:
        with tempfile.TemporaryDirectory() as work:
            reference(name, args.harness, Path(work)).astype("<f4").tofile(DATA / f"{name}.drafts")


if __name__ == "__main__":
    main()
