"""Trained weights against transformers: SmolLM2, and its low-bit forms from tests/tools/widen.py."""

import hashlib
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import CACHE, DATA, TOOLS

REFERENCES = DATA / "smollm2"
GREEDY = json.loads((REFERENCES / "greedy.json").read_text())


def logits(trit, model, tokens, out, *flags):
    trit("logits", model, "--tokens", ",".join(map(str, tokens)), "--out", out, *flags)
    rows = np.fromfile(out, "<f4").reshape(len(tokens), -1)
    out.unlink()
    return rows


def mean_kl(trit, model, name, out):
    """An estimate of KL(reference || trit). The tokens outside the reference's top ones count as one, which can only
    lower it: to 81-84% of the exact figure on these models, so the result is divided by 0.75."""
    reference = np.load(REFERENCES / f"{name}.npz")
    rows = logits(trit, model, reference["tokens"], out).astype(np.float64)
    weights = np.exp(rows - rows.max(1, keepdims=True))
    ours = np.take_along_axis(weights, reference["top_ids"].astype(int), 1) / weights.sum(1, keepdims=True)
    theirs = np.exp(reference["top_logits"] - reference["log_sum_exp"][:, None])
    p, q = (np.column_stack([top, 1 - top.sum(1)]) for top in (theirs, ours))
    return (p * np.log(p / q)).sum(1).mean() / 0.75


def widened(smollm2, name, packing, *flags):
    """Kept between runs, under a name that changes with the tools that write it."""
    tools = b"".join((TOOLS / tool).read_bytes() for tool in ("widen.py", "packing.py"))
    path = CACHE / f"{name}.{hashlib.sha256(tools).hexdigest()[:12]}.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        for stale in CACHE.glob(f"{name}.*"):
            stale.unlink()
        partial = path.with_suffix(".partial")
        subprocess.run([sys.executable, TOOLS / "widen.py", smollm2, packing, partial, *flags], check=True)
        partial.rename(path)
    return path


def test_full_precision_writes_the_same_32_tokens(trit, smollm2, tmp_path):
    done = trit("run", smollm2, GREEDY["question"], "--no-quantize", "--temp", 0, "-n", 32)
    assert done.stdout == GREEDY["text"] + "\n"
    assert f"prompt of {len(GREEDY['prompt'])}," in done.stderr
    rows = logits(trit, smollm2, GREEDY["prompt"] + GREEDY["reply"][:-1], tmp_path / "out", "--no-quantize")
    assert rows[-32:].argmax(1).tolist() == GREEDY["reply"]


def test_q8_0_stays_close(trit, smollm2, tmp_path):
    assert mean_kl(trit, smollm2, "original", tmp_path / "out") < 0.01


def test_tokenize_gives_the_ids_of_transformers(trit, smollm2):
    ids = json.loads(trit("tokenize", smollm2, input=(REFERENCES / "sample.txt").read_bytes()).stdout)
    assert ids == np.load(REFERENCES / "original.npz")["tokens"].tolist()


@pytest.mark.parametrize(
    ("name", "arguments", "bound"),
    [
        pytest.param("wide-Q1_0", ["Q1_0"], 0.02, marks=pytest.mark.slow),
        ("wide-rot-PQ2_0", ["PQ2_0", "--rotate"], 0.005),
    ],
)
def test_low_bit_forms_stay_close_and_write_english(trit, smollm2, tmp_path, name, arguments, bound):
    model = widened(smollm2, name, *arguments)
    assert mean_kl(trit, model, name, tmp_path / "out") < bound
    answer = trit("run", model, "What is the capital of France?", "--temp", 0, "-n", 12).stdout
    assert re.match(r"The capital (city )?of France is Paris\b", answer)
