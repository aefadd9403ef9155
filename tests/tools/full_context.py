#!/usr/bin/env python3
"""Run a generated hybrid with one 64-wide attention head to position 262,143, and check its logits against numpy.

    full_context.py build/trit [--type q4_0]

It takes minutes, so it is no part of the test suite.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from kv_reference import CONTEXT, TinyModel
from packing import write_zero_means

ROWS = [1000, 32768, 65535, 65536, 131072, 200000, *range(CONTEXT - 8, CONTEXT)]
PIECE = 16384  # tokens in one argument
TOLERANCE = 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trit", type=Path)
    parser.add_argument("--type", choices=["f16", "q8_0", "q4_0"], default="f16", help="of keys and values")
    args = parser.parse_args()
    model = TinyModel("qwen35", layers=2, heads=1, kv_heads=1, head_dim=64)
    # Sharp attention: a few positions decide each row, where an average of them all would hide any fault.
    model["model.layers.1.self_attn.q_norm"][:] *= 8
    tokens = np.random.RandomState(0).randint(100, size=CONTEXT).tolist()  # short ids keep the command in bounds

    with tempfile.TemporaryDirectory() as folder:
        out, zeros = Path(folder, "logits"), Path(folder, "zeros.gguf")
        command = [args.trit, "logits", model.save(Path(folder)), "--no-quantize", "--out", out]
        command += ["-ctk", args.type, "-ctv", args.type]
        if args.type == "q4_0":
            write_zero_means(zeros, model.attention_layers, 64)
            command += ["--kv-mean-center", zeros]
        for first in range(0, CONTEXT, PIECE):
            command += ["--tokens", ",".join(map(str, tokens[first : first + PIECE]))]
        start = time.monotonic()
        subprocess.run(command, check=True)
        print(f"{CONTEXT} tokens in {time.monotonic() - start:.0f} s")
        logits = np.fromfile(out, "<f4").reshape(CONTEXT, -1)

    types = (args.type, args.type)
    want = model.logits(tokens, ROWS, types)
    error = np.abs(logits[ROWS] - want).max()
    # The check must be able to tell when the older half of the context is lost.
    forgetful = np.abs(model.logits(tokens[CONTEXT // 2 :], range(CONTEXT // 2 - 8, CONTEXT // 2), types) - want[-8:])
    print(f"largest error {error:.2g}; without the first half of the context it would be {forgetful.max():.2g}")
    if not (np.isfinite(logits).all() and error < TOLERANCE < forgetful.max() / 10):
        raise SystemExit("failed")


if __name__ == "__main__":
    main()
