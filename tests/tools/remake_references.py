#!/usr/bin/env python3
"""Remake tests/data/smollm2 with transformers. Needs numpy, torch and transformers.

    remake_references.py SMOLLM2_FOLDER [--full FOLDER]

NAME.npz holds, for each position of sample.txt, the largest logits and the log-sum-exp of all of them: for the
checkpoint itself, and for the rounded checkpoints that widen.py's files must equal. greedy.json holds one reply.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

TOOLS = Path(__file__).resolve().parent
OUT = TOOLS.parent / "data" / "smollm2"
TOP = 32
QUESTION = "Explain in a few sentences why the sky is blue."
WIDENED = {"wide-Q1_0": ["Q1_0"], "wide-rot-PQ2_0": ["PQ2_0", "--rotate"]}


def load(folder: Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def write_logits(name: str, folder: Path, tokens: list[int], full: Path | None) -> None:
    logits = load(folder)(torch.tensor([tokens])).logits[0]
    top = logits.topk(TOP)
    np.savez_compressed(
        OUT / f"{name}.npz",
        tokens=np.array(tokens, np.uint16),
        top_ids=top.indices.numpy().astype(np.uint16),
        top_logits=top.values.numpy(),
        log_sum_exp=logits.double().logsumexp(-1).numpy(),
    )
    if full:
        logits.numpy().tofile(full / f"{name}.logits")


def write_greedy(folder: Path, tokenizer: Any) -> None:
    messages = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]
    reply = load(folder).generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=32)[0, len(prompt) :].tolist()
    record = {"question": QUESTION, "prompt": prompt, "reply": reply, "text": tokenizer.decode(reply)}
    (OUT / "greedy.json").write_text(json.dumps(record) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="what `trit pull HuggingFaceTB/SmolLM2-135M-Instruct` prints")
    parser.add_argument("--full", type=Path, help="also write every logit there, laid out as by `trit logits`")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    tokenizer: Any = AutoTokenizer.from_pretrained(args.folder)
    tokens = tokenizer.encode((OUT / "sample.txt").read_text())
    write_greedy(args.folder, tokenizer)
    write_logits("original", args.folder, tokens, args.full)
    for name, (packing, *flags) in WIDENED.items():
        with tempfile.TemporaryDirectory() as scratch:
            gguf, rounded = Path(scratch, "wide.gguf"), Path(scratch, "rounded")
            words = [TOOLS / "widen.py", args.folder, packing, gguf, *flags, "--reference", rounded]
            subprocess.run([sys.executable, *map(str, words)], check=True)
            write_logits(name, rounded, tokens, args.full)


if __name__ == "__main__":
    main()
