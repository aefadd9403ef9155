"""Images through `trit logits` and `trit run`, against transformers (tests/data/vision/README.md)."""

import re

import numpy as np
import pytest
from conftest import DATA
from vision_fixture import PROMPTS, TEXT, TOKENS

IDS = ",".join(map(str, TOKENS))


def images(folder, *names):
    return [word for name in names for word in ("--image", folder / f"{name}.png")]


@pytest.mark.parametrize(
    ("prompt", "model", "bound"),
    [
        ("odd", ["hf", "--no-quantize", "-b", 50], 0.005),
        pytest.param("even", ["hf", "--no-quantize"], 0.005, marks=pytest.mark.release),
        pytest.param("even", ["model-PQ2_0.gguf", "--mmproj", "mmproj-Q8_0.gguf"], 0.06, marks=pytest.mark.release),
    ],
)
def test_logits_after_one_and_two_images(trit, fixtures, tmp_path, prompt, model, bound):
    folder, out = fixtures / "vision", tmp_path / "logits"
    trit(
        "logits", f"./{model[0]}", *model[1:], *images(folder, *PROMPTS[prompt]), "--tokens", IDS, "-o", out, cwd=folder
    )
    ours, theirs = (np.fromfile(p, "<f4").reshape(-1, TEXT.vocab) for p in (out, DATA / "vision" / f"{prompt}.logits"))
    assert ours.shape == theirs.shape == (len(TOKENS) - 2, TEXT.vocab)
    assert (np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)).max() < bound


@pytest.mark.release
def test_run_shows_its_images_and_caches_them_by_content(trit, fixtures, tmp_path):
    folder = fixtures / "vision"

    def run(*names):
        words = ["-n", 8, "--temp", 0, "--think", "off", "--image-max-tokens", 20, "--cache-dir", tmp_path]
        words += [word for letter in range(64, 90) for word in ("-l", f"{letter}+50")]
        done = trit("run", folder / "hf", "What is this?", *images(folder, *names), *words)
        return done.stdout, *map(int, re.search(r"prompt of (\d+), (\d+) reused", done.stderr).groups())

    text, count, reused = run("first")
    assert reused == 0 and run()[1] < count <= run()[1] + 20 + 2
    again = run("first")
    assert again[0] == text and again[2] > count - 20
    other = run("large")
    assert other[0] != text and other[2] < 10


def test_refusals(trit, fixtures, tmp_path):
    folder = fixtures / "vision"
    (tmp_path / "text.png").write_text("not a picture")
    assert "text.png" in trit.refuses("run", folder / "hf", "hi", *images(tmp_path, "text"))
    assert "mmproj" in trit.refuses("run", fixtures / "hybrid-1bit-Q1_0.gguf", "hi", *images(folder, "first"))
    words = ["--tokens", IDS, "-o", tmp_path / "out"]
    assert "2 times, for 1" in trit.refuses("logits", folder / "hf", *images(folder, "first"), *words)
    assert not (tmp_path / "out").exists()
