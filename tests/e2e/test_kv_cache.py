"""Quantised KV and key means, against the numpy model of tests/tools/kv_reference.py."""

import numpy as np
import pytest
from kv_reference import TinyModel
from packing import hadamard, write_gguf

TOKENS = np.random.RandomState(0).randint(290, size=100).tolist()
SHAPES = {
    "hybrid": ("qwen35", 4, 4, 2, 256),
    "llama": ("llama", 2, 3, 1, 64),
    "unrotated": ("llama", 2, 2, 2, 96),
}
HEADER = {"general.type": "kv-mean-center", "kv_mean_center.k_rot": False}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """All tokens have a part of their embedding in common, so keys have a mean, as in trained models."""
    made = {}
    for name, shape in SHAPES.items():
        model = TinyModel(*shape)
        model["model.embed_tokens"][:] += 4 * model["model.embed_tokens"][0]
        made[name] = model, model.save(tmp_path_factory.mktemp(name))
    return made


@pytest.fixture
def logits(trit, tmp_path):
    def run(folder, *flags):
        out = tmp_path / "logits"
        trit("logits", folder, "--no-quantize", "--tokens", ",".join(map(str, TOKENS)), "--out", out, *flags)
        return np.fromfile(out, "<f4").reshape(len(TOKENS), -1)

    return run


def reference(model, keys="f16", values="f16", means=None):
    return model.logits(TOKENS, range(len(TOKENS)), (keys, values), means)


def distance(a, b):
    """The median over rows, since a value on the edge between two codes may round either way."""
    return np.median(np.linalg.norm(a - b, axis=1))


def random_means(model, size):
    rng, shape = np.random.RandomState(1), (model.spec.kv_heads, model.spec.head_dim)
    return {i: size * rng.randn(*shape).astype(np.float32) for i in model.attention_layers}


def tensors_of(means):
    return {f"kv_bar.blk.{i}.k": (mean.ravel(), "F32") for i, mean in means.items()}


@pytest.mark.parametrize(
    ("name", "keys", "values"), [("hybrid", "q8_0", "q4_0"), ("llama", "f16", "q4_0"), ("unrotated", "q8_0", "q8_0")]
)
def test_types_round_as_specified(models, logits, name, keys, values):
    model, folder = models[name]
    want = reference(model, keys, values)
    assert distance(logits(folder, "-ctk", keys, "-ctv", values), want) < distance(reference(model), want) / 5


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("name", SHAPES)
def test_a_bias_file_is_taken_off_the_keys(models, logits, tmp_path, name, rotated):
    model, folder = models[name]
    means, d = random_means(model, 1), model.spec.head_dim
    # Files follow GGUF, where a llama's RoPE pairs are neighbours.
    order = np.arange(d) if model.hybrid else np.arange(d).reshape(2, -1).T.ravel()
    written = {i: hadamard(mean[:, order], d if rotated and d % 64 == 0 else 1) for i, mean in means.items()}
    write_gguf(tmp_path / "bias.gguf", HEADER | {"kv_mean_center.k_rot": rotated}, tensors_of(written))
    got = logits(folder, "-ctk", "q4_0", "--kv-mean-center", tmp_path / "bias.gguf")
    want = reference(model, "q4_0", means=means)
    assert distance(got, want) < distance(reference(model, "q4_0"), want) / 20


def test_measured_means_help_and_are_always_the_same(models, logits):
    model, folder = models["hybrid"]
    got, exact = logits(folder, "-ctk", "q4_0"), reference(model)
    assert distance(got, exact) < 0.85 * distance(reference(model, "q4_0"), exact)
    assert logits(folder, "-ctk", "q4_0", "-b", 7, "-t", 1).tobytes() == got.tobytes()


def test_measuring_is_announced_for_q4_0_keys_only(trit, models, tmp_path):
    command = ["logits", models["llama"][1], "--tokens", 1, "--out", tmp_path / "out"]
    assert "measuring their means" in trit(*command, "-ctk", "q4_0").stderr
    assert "means" not in trit(*command, "-ctk", "q8_0", "-ctv", "q4_0").stderr


def test_unsuitable_bias_files_are_refused(trit, models, tmp_path):
    model, folder = models["hybrid"]
    path, good = tmp_path / "bias.gguf", tensors_of(random_means(model, 1))
    mean = good["kv_bar.blk.3.k"][0]
    command = ["logits", folder, "--tokens", 1, "--out", tmp_path / "out", "--kv-mean-center", path]

    assert "bias.gguf" in trit.refuses(*command, "-ctk", "q4_0")
    path.write_text("<!DOCTYPE html><html></html>")
    assert "bias.gguf" in trit.refuses(*command, "-ctk", "q4_0")
    for header, tensors, reason in [
        ({"general.architecture": "llama"}, good, "not a file of key means"),
        ({"general.type": "kv-mean-center"}, good, "no kv_mean_center.k_rot"),
        (HEADER, tensors_of({0: mean, 1: mean}), "no tensor kv_bar.blk.3.k"),
        (HEADER, good | tensors_of({5: mean}), "3 tensors for 2 attention layers"),
        (HEADER, good | tensors_of({3: mean[:256]}), "has 256 values, and the keys have 512"),
        (HEADER, good | {"kv_bar.blk.3.k": (mean, "F16")}, "is F16, not F32"),
        (HEADER, good | tensors_of({3: mean * np.nan}), "damaged"),
    ]:
        write_gguf(path, header, tensors)
        assert reason in trit.refuses(*command, "-ctk", "q4_0")
    write_gguf(path, HEADER, good)
    assert "only for q4_0 keys" in trit.refuses(*command, "-ctk", "q8_0")
