#!/usr/bin/env python3
"""Measure how far each KV type moves a model's predictions from those with an F16 cache.

    bench/kv_quality.py MODEL TEXT [--tokens 2048]

MODEL is a float checkpoint's folder, which is run in floating point so that only the cache differs.
Prints the mean KL divergence in nats, and how often the likeliest token stays the same. Needs numpy.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from toolchain import ROOT

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/tools"))

from packing import write_zero_means

# keys, values, and whether q4_0 keys are centred; the first is the reference
CASES = [
    ("f16", "f16", True),
    ("q8_0", "q8_0", True),
    ("q8_0", "q4_0", True),
    ("q4_0", "q4_0", True),
    ("q4_0", "q4_0", False),
]


def key_shape(c: dict[str, Any]) -> tuple[list[int], int]:
    """From a config.json: the layers that have keys, and the keys' width."""
    width = c["num_key_value_heads"] * (c.get("head_dim") or c["hidden_size"] // c["num_attention_heads"])
    kinds = c.get("layer_types", ["full_attention"] * c["num_hidden_layers"])
    return [i for i, kind in enumerate(kinds) if kind == "full_attention"], width


def log_probabilities(command: Sequence[str | Path], vocabulary: int) -> Iterator[NDArray[np.float64]]:
    """One row for each token, as the command writes them."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        while data := process.stdout.read(4 * vocabulary):
            row = np.frombuffer(data, "<f4").astype(np.float64)
            row -= row.max()
            yield row - np.log(np.exp(row).sum())
    if process.returncode:
        raise SystemExit("trit logits failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--tokens", type=int, default=2048, help="how many of the text's to use")
    parser.add_argument("--trit", type=Path, default=ROOT / "build/trit")
    args = parser.parse_args()
    config = json.loads((args.model / "config.json").read_text())
    config = config.get("text_config", config)
    ids = json.loads(subprocess.check_output([args.trit, "tokenize", args.model], input=args.text.read_bytes()))
    ids = ids[: args.tokens]
    command = [args.trit, "logits", args.model, "--no-quantize", "-t", "1", "--out", "-"]
    command += ["--tokens", ",".join(map(str, ids))]

    sums = np.zeros((len(CASES) - 1, 2))
    with tempfile.NamedTemporaryFile(suffix=".gguf") as zeros:
        write_zero_means(Path(zeros.name), *key_shape(config))
        runs = []
        for keys, values, centred in CASES:
            flags = ["-ctk", keys, "-ctv", values, *([] if centred else ["--kv-mean-center", zeros.name])]
            runs.append(log_probabilities(command + flags, config["vocab_size"]))
        for p, *others in zip(*runs, strict=True):
            weights = np.exp(p)
            sums += [((weights * (p - q)).sum(), p.argmax() == q.argmax()) for q in others]

    print(f"{len(ids)} tokens\n\n| Keys | Values | Mean KL | Same top token |\n|---|---|---|---|")
    for (keys, values, centred), (kl, same) in zip(CASES[1:], sums / len(ids), strict=True):
        print(f"| {keys}{'' if centred else ', not centred'} | {values} | {kl:.5f} | {same:.1%} |")


if __name__ == "__main__":
    main()
