#!/usr/bin/env python3
"""Write a DSpark drafter with the shapes and types of Ternary-Bonsai-27B's and random weights. Needs numpy.

    synth_dspark.py out.gguf

It is for timing beside synth.py's 27B models. It is sure of every draft, so that whole blocks are
checked, and it is almost never right: never use it to judge acceptance.
"""

import argparse
import math
import random
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import synth
from packing import Array, Encoded, Metadata, raw, write_gguf
from synth import Tensor, norm

EMBD, VOCABULARY, LAYERS, HEADS, KV_HEADS, HEAD, RANK = 5120, 248320, 6, 40, 4, 128, 256
TAPS = [1, 16, 31, 46, 61]
KEYS: Metadata = {
    "block_count": LAYERS,
    "context_length": 4096,
    "vocab_size": VOCABULARY,
    "embedding_length": EMBD,
    "feed_forward_length": EMBD,
    "attention.head_count": HEADS,
    "attention.head_count_kv": KV_HEADS,
    "attention.key_length": HEAD,
    "attention.value_length": HEAD,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "rope.freq_base": 1e7,
    "dspark.block_size": 4,
    "dspark.mask_token_id": VOCABULARY - 1,
    "dspark.target_layers": TAPS,
    "dspark.markov_rank": RANK,
    "dspark.confidence_head": True,
    "dspark.confidence_head_with_markov": True,
    "dspark.log_snr_conditioning": True,
    "dspark.min_log_snr": -9.0,
    "dspark.max_log_snr": 9.0,
}
BLOCKS = {"Q4_1": (32, 20), "Q2_0_legacy": (128, 34), "F32": (1, 4), "BF16": (1, 2)}  # weights, bytes


def tensors() -> Iterator[Tensor]:
    yield Tensor("token_embd.weight", (EMBD, VOCABULARY), "Q2_0_legacy")
    yield Tensor("output.weight", (EMBD, VOCABULARY), "Q4_1")
    yield norm("output", EMBD)
    yield Tensor("dspark.fc.weight", (len(TAPS) * EMBD, EMBD), "Q4_1")
    yield norm("dspark.hidden", EMBD)
    for i, width in ((1, 128), (2, EMBD)):
        yield Tensor(f"dspark.log_snr_fc{i}.weight", (width, EMBD), "BF16")
        yield Tensor(f"dspark.log_snr_fc{i}.bias", (EMBD,), "F32")
    yield Tensor("dspark.markov_head_a.weight", (RANK, VOCABULARY), "BF16")
    yield Tensor("dspark.markov_head_b.weight", (RANK, VOCABULARY), "Q4_1")
    yield Tensor("dspark.confidence_head.weight", (EMBD + RANK, 1), "Q4_1")
    yield Tensor("dspark.confidence_head.bias", (1,), "F32", 10.0)
    for blk in (f"blk.{i}" for i in range(LAYERS)):
        yield from (norm(f"{blk}.{name}", EMBD) for name in ("attn", "ffn"))
        yield from (norm(f"{blk}.attn_{name}", HEAD) for name in "qk")
        yield from (Tensor(f"{blk}.attn_{name}.weight", (EMBD, KV_HEADS * HEAD), "Q4_1") for name in "kv")
        for name in ("attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            yield Tensor(f"{blk}.{name}.weight", (EMBD, EMBD), "Q4_1")


@cache
def pool(kind: str, width: int, centre: float) -> Array:
    rng = random.Random(1)
    if kind in synth.FLOATS:
        return np.frombuffer(synth.float_pool(Tensor("", (), kind, centre), rng), np.uint8)
    if kind == "Q2_0_legacy":
        return np.frombuffer(synth.block_pool(synth.PACKINGS["PQ2_0"], width, rng), np.uint8)
    blocks = np.frombuffer(synth.block_pool(synth.PACKINGS["Q4_0"], width, rng), np.uint8).reshape(-1, 18)
    offsets = -7.5 * blocks[:, :2].copy().view("<f2")
    return np.concatenate([blocks[:, :2], raw(offsets), blocks[:, 2:]], 1).ravel()


def encoded(t: Tensor) -> Encoded:
    weights, size = BLOCKS[t.dtype]
    return Encoded(t.shape[::-1], np.resize(pool(t.dtype, t.shape[0], t.centre), math.prod(t.shape) // weights * size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    metadata = {"general.architecture": "dspark", "general.name": "DSpark 27B (random weights)"}
    metadata |= {f"dspark.{key}": v for key, v in KEYS.items()} | {"tokenizer.ggml.model": "none"}
    write_gguf(out, metadata, {t.name: (encoded(t), t.dtype) for t in tensors()})
    print(f"{out}: {out.stat().st_size} bytes")


if __name__ == "__main__":
    main()
