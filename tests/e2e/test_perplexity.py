"""trit perplexity, against transformers and against numpy."""

import json

import numpy as np
import pytest
import variants
from conftest import DATA

SAMPLE = DATA / "smollm2/sample.txt"
TEXT = "The quick brown fox jumps over the lazy dog, twice."


def measure(trit, model, *flags, text=TEXT):
    return json.loads(trit("perplexity", model, "-f", "-", "--json", *flags, input=text).stdout)


def log_probabilities(trit, model, windows, *flags):
    rows = []
    for window in windows:
        raw = trit("logits", model, "--tokens", ",".join(map(str, window[:-1])), "--out", "-", *flags).stdout
        rows.append(np.frombuffer(raw.encode(errors="surrogateescape"), "<f4").reshape(len(window) - 1, -1))
    logits = np.concatenate(rows).astype(float)
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


@pytest.mark.parametrize("bos", [[], [290]])
def test_the_figures_follow_from_the_logits(trit, tmp_path, bos):
    keys = {"tokenizer.ggml.add_bos_token": bool(bos), "tokenizer.ggml.bos_token_id": 290}
    other = variants.gguf()
    model = other.write(tmp_path / "model", **keys)
    other.tensors["blk.0.ffn_norm.weight"][0][:] *= 1.25
    base = other.write(tmp_path / "base", **keys)
    ids, step = json.loads(trit("tokenize", model, input=TEXT).stdout), 20 - len(bos)
    windows = [bos + ids[i : i + step] for i in range(0, len(ids), step)]
    targets = [token for window in windows for token in window[1:]]
    q, p = (log_probabilities(trit, path, windows) for path in (model, base))
    loss, kl = -q[range(len(q)), targets], (np.exp(p) * (p - q)).sum(1)

    result = measure(trit, model, "--base", base, "-c", 20, "-b", 7)
    assert (result["tokens"], result["windows"], result["context"]) == (len(targets), 3, 20)
    assert result["perplexity"] == pytest.approx(np.exp(loss.mean()))
    assert result["perplexity_error"] == pytest.approx(np.exp(loss.mean()) * loss.std(ddof=1) / len(loss) ** 0.5)
    expected = {
        "perplexity": np.exp(-p[range(len(p)), targets].mean()),
        "kl_divergence": kl.mean(),
        "kl_divergence_error": kl.std(ddof=1) / len(kl) ** 0.5,
        "kl_divergence_max": kl.max(),
        "top_token_agreement": (p.argmax(1) == q.argmax(1)).mean(),
    }
    assert result["base"] == pytest.approx(expected, rel=1e-4)
    assert 0 < expected["top_token_agreement"] < 1
    assert measure(trit, model, "-c", 20, "--chunks", 2)["tokens"] == 38


def test_other_settings_as_the_base(trit, tmp_path):
    folder = variants.folder(tmp_path / "folder", "hf", "tied")
    same = measure(trit, folder, "--compare")["base"]
    assert (same["kl_divergence"], same["top_token_agreement"]) == (0, 1)
    assert measure(trit, folder, "-ctk", "q4_0", "--base-ctk", "q4_0")["base"]["kl_divergence"] == 0
    for flags in (["--base-no-quantize"], ["-ctv", "q4_0", "--compare"]):
        assert 0 < measure(trit, folder, *flags)["base"]["kl_divergence"] < 0.5
    text = trit("perplexity", folder, "-f", "-", "--compare", input="\ufeff" + TEXT).stdout
    assert f"perplexity       {same['perplexity']:.4f}" in text and "100.00%" in text


def test_refusals(trit, tmp_path):
    model = variants.gguf()
    path = model.write(tmp_path / "model")
    assert "-f" in trit.refuses("perplexity", path, status=2)
    for text, reason in ((b"", "no text"), (b"a", "too short"), (b"ab\xff", "UTF-8")):
        assert reason in trit.refuses("perplexity", path, "-f", "-", input=text)
    assert "predicts nothing" in trit.refuses("perplexity", path, "-f", SAMPLE, "-c", 1)
    model.metadata["tokenizer.ggml.tokens"][280] = "other"
    assert "token 280 differs" in trit.refuses("perplexity", path, "-f", SAMPLE, "--base", model.write(tmp_path / "b"))


@pytest.mark.release
@pytest.mark.parametrize(("window", "flags"), [("2048", []), ("100", ["--no-quantize"])])
def test_smollm2_is_within_one_percent_of_transformers(trit, smollm2, window, flags):
    reference = json.loads((DATA / "smollm2/perplexity.json").read_text())[window]
    result = measure(trit, smollm2, "-c", window, *flags, text=SAMPLE.read_bytes())
    assert result["tokens"] == reference["tokens"]
    assert result["perplexity"] == pytest.approx(reference["perplexity"], rel=0.01)
