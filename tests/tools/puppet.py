#!/usr/bin/env python3
"""Write a tiny qwen2 GGUF that says a given text, whatever it is asked. Needs numpy.

    puppet.py out.gguf TEMPLATE.jinja SAY [--after-think TEXT] [--after-tool TEXT]

It tests replies of a known shape, such as thinking, through the shipped binary, with no hook in the
product. Each text is followed by <|im_end|>. --after-think is said instead when the context ends in a blank line,
as it does once a thought is closed; --after-tool, when the conversation holds a tool result.

One attention layer copies the previous token into the stream, and the feed-forward block has one unit for each
step of the script, which fires on its pair of tokens. Prompts take about one token per byte.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from packing import write_gguf
from synth import SPELLING

CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
# The stream: a large constant and two flags, then one-hot blocks for this token, the previous one and the step.
SLOTS, HEAD, BIG, ROPE_BASE = 256, 64, 16, 1e7
ONE, IS_RESULT, SAW_RESULT, THIS, PREVIOUS, STEP, WIDTH = 0, 32, 64, 128, 384, 640, 896


def spell(data: bytes) -> str:
    return "".join(SPELLING[b] for b in data)


def cut(text: str, tokens: list[str]) -> list[int]:
    """Token ids for the text, adding a new token for each few bytes so that steps stay distinct."""
    ids = []
    for part in filter(None, re.split("(" + "|".join(map(re.escape, CONTROL + TAGS)) + ")", text + "<|im_end|>")):
        if part in CONTROL + TAGS:
            ids.append(tokens.index(part))
            continue
        rest = spell(part.encode())
        while rest:
            size = max(3, len(text.encode()) // 60)
            while size < len(rest) and (rest[:size] in tokens or rest[size:] in [*tokens, rest[:size]]):
                size += 1
            piece, rest = rest[:size], rest[size:]
            if piece not in tokens:
                tokens.append(piece)
            ids.append(tokens.index(piece))
    return ids


def write(path: Path, template: Path, say: str, after_think: str | None = None, after_tool: str | None = None) -> None:
    tokens = [*SPELLING.values(), "ĊĊ", *CONTROL, *TAGS]
    scripts = [None if text is None else cut(text, tokens) for text in (say, after_think, after_tool)]
    steps: dict[tuple[int | None, int], int] = {}
    for ids in filter(None, scripts):
        for previous, this, following in zip([None, *ids], ids, ids[1:], strict=False):
            if steps.setdefault((previous, this), following) != following:
                raise ValueError(f"the script goes on in two ways after {tokens[this]!r}: reword it")
    blank = tokens.index("ĊĊ")
    slot = {t: i for i, t in enumerate(sorted({blank} | {t for pair in steps for t in pair if t is not None}))}
    if max(len(slot), len(steps)) > SLOTS:
        raise ValueError("the script is too long")

    embedding, head = np.zeros((2, len(tokens), WIDTH), np.float32)
    embedding[:, ONE] = BIG
    embedding[tokens.index("</tool_response>"), IS_RESULT] = 1
    for token, i in slot.items():
        embedding[token, THIS + i] = 1

    q, k, v, o = np.zeros((4, WIDTH, WIDTH), np.float32)
    q_bias, k_bias, v_bias = np.zeros((3, WIDTH), np.float32)
    angles = ROPE_BASE ** (-np.arange(HEAD // 2) / (HEAD // 2))
    q_bias[:SLOTS] = np.tile(np.r_[np.cos(angles), -np.sin(angles)], SLOTS // HEAD) * 16
    k_bias[:SLOTS] = np.tile(np.r_[np.ones(HEAD // 2), np.zeros(HEAD // 2)], SLOTS // HEAD) * 16
    v[:SLOTS, THIS:PREVIOUS] = o[PREVIOUS:STEP, :SLOTS] = np.eye(SLOTS)
    slowest = SLOTS + HEAD - 1  # one more head seeks a tool result, on a pair that RoPE hardly turns
    q_bias[slowest] = k[slowest, IS_RESULT] = 16
    v[SLOTS, IS_RESULT] = o[SAW_RESULT, SLOTS] = 1

    gate, up = np.zeros((2, SLOTS, WIDTH), np.float32)
    down = np.zeros((WIDTH, SLOTS), np.float32)
    for i, ((previous, this), following) in enumerate(steps.items()):
        gate[i, [THIS + slot[this], ONE]] = 32, (-0.5 if previous is None else -1.5) * 32 / BIG
        if previous is not None:
            gate[i, PREVIOUS + slot[previous]] = 32
        up[i, ONE], down[STEP + i, i] = 1 / BIG, 1 / 16
        head[following, STEP + i] = 200 if previous is None else 400
    for script, source, weight in zip(scripts, (ONE, THIS + slot[blank], SAW_RESULT), (30 / BIG, 60, 120), strict=True):
        if script:
            head[script[0], source] = weight

    gain = np.full(WIDTH, BIG / WIDTH**0.5, np.float32)
    layer = {
        "attn_norm.weight": gain,
        "attn_q.weight": q,
        "attn_k.weight": k,
        "attn_v.weight": v,
        "attn_output.weight": o,
        "attn_q.bias": q_bias,
        "attn_k.bias": k_bias,
        "attn_v.bias": v_bias,
        "ffn_norm.weight": gain,
        "ffn_gate.weight": gate,
        "ffn_up.weight": up,
        "ffn_down.weight": down,
    }
    tensors = {"token_embd.weight": embedding, "output_norm.weight": gain, "output.weight": head}
    tensors |= {f"blk.0.{name}": t for name, t in layer.items()}
    write_gguf(
        path,
        {
            "general.architecture": "qwen2",
            "general.name": "puppet",
            "qwen2.block_count": 1,
            "qwen2.context_length": 131072,
            "qwen2.embedding_length": WIDTH,
            "qwen2.feed_forward_length": SLOTS,
            "qwen2.attention.head_count": WIDTH // HEAD,
            "qwen2.attention.layer_norm_rms_epsilon": 1e-6,
            "qwen2.rope.freq_base": ROPE_BASE,
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": "qwen2",
            "tokenizer.ggml.tokens": tokens,
            "tokenizer.ggml.token_type": [3 if t in CONTROL else 4 if t in TAGS else 1 for t in tokens],
            "tokenizer.ggml.merges": ["Ċ Ċ"],
            "tokenizer.ggml.add_bos_token": False,
            "tokenizer.ggml.bos_token_id": tokens.index("<|endoftext|>"),
            "tokenizer.ggml.eos_token_id": tokens.index("<|im_end|>"),
            "tokenizer.chat_template": Path(template).read_text(),
        },
        {name: (t, "F16" if t.ndim == 2 else "F32") for name, t in tensors.items()},
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("out", "template", "say", "--after-think", "--after-tool"):
        parser.add_argument(name)
    args = parser.parse_args()
    write(args.out, args.template, args.say, args.after_think, args.after_tool)
