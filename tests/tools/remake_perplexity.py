#!/usr/bin/env python3
"""Remake tests/data/smollm2/perplexity.json: transformers' own loss on sample.txt, by size of window.

Needs torch and transformers.
"""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import torch
from remake_references import OUT, load
from transformers import AutoTokenizer

WINDOWS = (2048, 100)


def measure(model: Any, tokens: list[int], size: int) -> dict[str, float]:
    windows = [torch.tensor([tokens[i : i + size]]) for i in range(0, len(tokens) - 1, size)]
    count = sum(w.numel() - 1 for w in windows)
    loss = sum(model(w, labels=w).loss.item() * (w.numel() - 1) for w in windows)
    return {"tokens": count, "perplexity": round(math.exp(loss / count), 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="what `trit pull HuggingFaceTB/SmolLM2-135M-Instruct` prints")
    folder = parser.parse_args().folder
    torch.set_grad_enabled(False)
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    model, tokens = load(folder), tokenizer.encode((OUT / "sample.txt").read_text())
    (OUT / "perplexity.json").write_text(json.dumps({size: measure(model, tokens, size) for size in WINDOWS}) + "\n")


if __name__ == "__main__":
    main()
