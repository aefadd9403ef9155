#!/usr/bin/env python3
"""Remake tests/data/embeddings.json with transformers. Needs torch and transformers.

remake_embeddings.py FIXTURES_FOLDER
"""

import json
import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

OUT = Path(__file__).resolve().parents[1] / "data" / "embeddings.json"
TEXTS = ["a", "Zwölf Boxkämpfer jagen Viktor quer über den großen Sylter Deich, und dann noch einmal zurück."]
FILES = {"llama-mixed.gguf": "llama-hf", "hybrid-1bit-Q1_0.gguf": "hybrid-1bit-hf"}


def unit(vector: torch.Tensor) -> list[float]:
    return [round(x, 5) for x in (vector / vector.norm()).tolist()]


def embed(folder: Path) -> dict[str, list[list[float]]]:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).model
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    states = [model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state[0] for text in TEXTS]
    return {"last": [unit(rows[-1]) for rows in states], "mean": [unit(rows.mean(0)) for rows in states]}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    models = {file: embed(Path(sys.argv[1], folder)) for file, folder in FILES.items()}
    OUT.write_text(json.dumps({"texts": TEXTS, "models": models}, separators=(",", ":")) + "\n")
