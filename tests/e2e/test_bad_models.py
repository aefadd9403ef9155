"""What is not a sound model gets exit status 1 and one line that names the cause."""

import random
import re
import shutil
import struct

import numpy as np
import packing
import pytest
import variants

H = "prism.hadamard."


@pytest.fixture
def refusal(trit):
    """The reason given for a model, after its path."""

    def run(model, command=("run", "hi", "-n", 1)):
        done = trit(command[0], model, *command[1:], status=1)
        assert done.stdout == "" and re.fullmatch(r"trit: [^\n]+\n", done.stderr), done.stderr
        assert str(model) in done.stderr
        return done.stderr.replace(str(model), "")

    return run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def header_size(data):
    """Up to the end of the last tensor's entry in the small models."""
    return data.rindex(b"output.weight") + len(b"output.weight") + 4 + 2 * 8 + 4 + 8


@pytest.mark.parametrize("name", variants.SPECS)
def test_the_models_that_these_tests_spoil_are_sound(trit, path, tmp_path, name):
    models = [variants.gguf(name).write(path), *(variants.folder(tmp_path / c, c, name) for c in ("mlx", "hf"))]
    for model in models:
        assert trit("run", model, "hi", "-n", 1, "--logit-bias", "64+1000").stdout == "a\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html>\n<html><title>403 Forbidden</title></html>", "web page|HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 248302272\n", "LFS"),
        (b"PK\x03\x04" + bytes(100), "not a GGUF"),
        (b"GGUF" + struct.pack("<IQQ", 99, 0, 0), "version 99"),
    ],
    ids=["empty", "html", "lfs", "zip", "version"],
)
def test_impostors_with_every_command(refusal, path, content, cause):
    path.write_bytes(content)
    for command in (["run", "hi"], ["inspect"], ["tokenize"], ["bench"], ["logits", "--tokens", 1, "--out", "-"]):
        assert re.search(cause, refusal(path, command))


def test_a_missing_file(refusal, path):
    assert "no such file" in refusal(path)


def test_truncated_anywhere(refusal, path):
    data = variants.gguf().write(path).read_bytes()
    header = header_size(data)
    for size in [4, 8, 23, *range(24, header, header // 25), *range(header, len(data), len(data) // 8), len(data) - 33]:
        path.write_bytes(data[:size])
        assert "truncated" in refusal(path), size


@pytest.mark.parametrize("trials", [60, pytest.param(1500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["dense", "untied"])
def test_a_damaged_header_is_refused_or_harmless(trit, path, name, trials):
    data = variants.gguf(name).write(path).read_bytes()
    # Words and signs fill most of a header; the keys and the table of tensors are what steer the reader.
    places = [
        *range(data.index(b"tokenizer.ggml.tokens") + 60),
        *range(data.index(b"blk.0.attn_norm"), header_size(data)),
    ]
    rng, refused = random.Random(trials), 0
    for _ in range(trials):
        at, byte = rng.choice(places), rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.randrange(256)])
        path.write_bytes(data[:at] + bytes([byte]) + data[at + 1 :])
        done = trit("run", path, "--raw", "hi", "-n", 2, "-t", 1, status=None)
        assert done.returncode in (0, 1) and done.stderr.count("trit: ") == done.returncode, (at, byte, done.stderr)
        refused += done.returncode
    assert refused > trials / 3


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"general.architecture": "gemma3"}, "gemma3"),
        ({"general.architecture": None}, "architecture"),
        ({"general.architecture": "clip"}, "projector"),
        ({"general.architecture": "dspark"}, "drafter"),
        ({"general.architecture": "dflash"}, "drafter"),
        ({"general.quantization_version": "TQ2_0_G128"}, "OxiBonsai"),
        ({"oxibonsai.quant_format": "TQ2_0_G128"}, "OxiBonsai"),
        ({"qwen3.block_count": 2}, "blk.1"),
        ({"qwen3.block_count": 4000000000}, "block_count|layers"),
        ({"qwen3.embedding_length": None}, "embedding_length"),
        ({"qwen3.embedding_length": "wide"}, "embedding_length"),
        ({"qwen3.feed_forward_length": 256}, "ffn_"),
        ({"qwen3.attention.head_count": 0}, "head"),
        ({"qwen3.attention.head_count_kv": 3}, "head"),
        ({"qwen3.rope.freq_base": float("nan")}, "freq_base|RoPE"),
        ({"tokenizer.ggml.model": "llama"}, "tokenizer"),
        ({"tokenizer.ggml.tokens": None}, "token"),
    ],
    ids=str,
)
def test_wrong_metadata(refusal, path, changes, cause):
    assert re.search(cause, refusal(variants.gguf().write(path, **changes)))


def test_an_unsupported_type(refusal, path, monkeypatch):
    monkeypatch.setitem(packing.TYPE_IDS, "Q1_0", 16)
    assert "unsupported type 16" in refusal(variants.gguf().write(path))


def test_type_42_of_neither_group_size(refusal, path, monkeypatch):
    monkeypatch.setitem(packing.TYPE_IDS, "Q1_0", 42)
    assert re.search("damaged|truncated", refusal(variants.gguf().write(path)))


def test_a_missing_tensor(refusal, path):
    model = variants.gguf()
    del model.tensors["blk.0.attn_k_norm.weight"]
    assert "blk.0.attn_k_norm.weight" in refusal(model.write(path))


REQUIRED = ["block_size", "transform", "axis", "sign_mode", "sign_widths", "sign_values", "weight_names"]
# The model; new values of its rotation's keys, or functions of the old ones; what the message must name.
ROTATIONS = {
    "version 3": ("untied", {"version": 3}, "version"),
    "keys without a version": ("untied", {"version": None}, "version"),
    **{f"no {key}": ("untied", {key: None}, key.split("_")[0]) for key in REQUIRED},
    **{f"unknown {key}": ("untied", {key: "other"}, key) for key in ("transform", "axis", "sign_mode")},
    **{f"block of {size}": ("untied", {"block_size": size}, "block") for size in (0, 96)},
    "block wider than a tensor": ("untied", {"block_size": 512, "sign_mode": "identity"}, "block"),
    "no widths": ("untied", {"sign_widths": (), "sign_values": ()}, "width|sign"),
    "width of zero": ("untied", {"sign_widths": lambda old: [*old, 0]}, "width"),
    "width out of step": ("untied", {"sign_widths": [256, 512, 100], "sign_values": [1] * 868}, "width"),
    "repeated width": ("untied", {"sign_widths": [256, 512, 256], "sign_values": [1] * 1024}, "width"),
    "too few signs": ("untied", {"sign_values": lambda old: old[1:]}, "sign"),
    "too many signs": ("untied", {"sign_values": lambda old: [*old, 1]}, "sign"),
    "sign of zero": ("untied", {"sign_values": lambda old: [*old[1:], 0]}, "sign"),
    "width without signs": ("untied", {"sign_widths": [256], "sign_values": [1] * 256}, "sign"),
    "no names": ("untied", {"weight_names": []}, "weight_names"),
    "name twice": ("untied", {"weight_names": lambda old: [*old, old[0]]}, "attn_qkv"),
    "name in both lists": ("untied", {"weight_names": lambda old: [*old, "token_embd.weight"]}, "token_embd"),
    "name not in the file": ("untied", {"weight_names": lambda old: [*old, "blk.9.ffn_up.weight"]}, "blk.9"),
    "kind never rotated": ("untied", {"weight_names": lambda old: [*old, "blk.0.ssm_alpha.weight"]}, "ssm_alpha"),
    "other inverse name": ("untied", {"inverse_weight_names": ["output.weight"]}, "inverse|output"),
    "version 2, not tied": ("tied", {"tied_output": None}, "tied"),
    "tied in version 1": ("tied", {"version": 1}, "tied"),
    "tied with a head": ("untied", {"version": 2, "tied_output": True}, "tied"),
    "tied without the inverse": ("tied", {"inverse_weight_names": None}, "tied"),
    "version 1 without a head": ("tied", {"version": 1, "tied_output": None}, "tied|output"),
}


@pytest.mark.parametrize("case", ROTATIONS)
def test_a_rotation_that_cannot_be_trusted(refusal, path, case):
    name, changes, cause = ROTATIONS[case]
    model = variants.gguf(name)
    changes = {H + key: new(model.metadata[H + key]) if callable(new) else new for key, new in changes.items()}
    assert re.search(cause, refusal(model.write(path, **changes)))


@pytest.mark.parametrize(("key", "value"), [("group_count", 3), ("time_step_rank", 6)])
def test_grouped_value_heads_that_do_not_divide(refusal, path, key, value):
    assert re.search(
        "head|ssm|the settings call for", refusal(variants.gguf("untied").write(path, **{f"qwen35.ssm.{key}": value}))
    )


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", None, "config.json"),
        ("config.json", b'{"model_type": "qwen3"', "config.json: not valid JSON"),
        ("config.json", b"[]", "config.json"),
        ("tokenizer.json", None, "tokenizer.json"),
        ("tokenizer.json", b"{}", "tokenizer"),
        ("model.safetensors.index.json", None, "safetensors"),
        ("model.safetensors.index.json", b'{"weight_map": 3}', "damaged"),
        ("model.safetensors.index.json", b'{"weight_map": {"lm_head.weight": "../other.safetensors"}}', "index"),
        ("model-00002-of-00002.safetensors", None, "00002-of"),
        ("model-00002-of-00002.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        ("model-00002-of-00002.safetensors", b"<html><body>Not found</body></html>", "web page|HTML"),
        ("model-00002-of-00002.safetensors", b"\xff" * 100, "damaged|truncated"),
    ],
)
def test_a_damaged_file_in_a_folder(refusal, tmp_path, file, content, cause):
    folder = variants.folder(tmp_path / "model", "hf")
    (folder / file).unlink()
    if content is not None:
        (folder / file).write_bytes(content)
    assert re.search(cause, refusal(folder))


def test_truncated_safetensors(refusal, tmp_path):
    file = variants.folder(tmp_path / "model", "mlx") / "model.safetensors"
    data = file.read_bytes()
    for size in (3, 8, 500, len(data) // 2, len(data) - 1):
        file.write_bytes(data[:size])
        assert "truncated" in refusal(file.parent), size


@pytest.mark.parametrize(
    "changes",
    [
        {"shape": [64]},
        {"shape": [2**40, 2**40]},
        {"shape": [-128]},
        {"dtype": "I16"},
        {"data_offsets": [256, 0]},
        {"data_offsets": [2**62, 2**62 + 256]},
        {"data_offsets": "here"},
    ],
    ids=str,
)
def test_a_wrong_safetensors_entry(refusal, tmp_path, changes):
    file = variants.Safetensors(variants.folder(tmp_path / "model", "mlx") / "model.safetensors")
    file.header["model.norm.weight"] |= changes
    file.save()
    assert re.search("model.norm.weight|truncated", refusal(file.path.parent))


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("dense", {"model_type": "mamba"}, "mamba"),
        ("dense", {"hidden_size": None}, "hidden_size"),
        ("dense", {"hidden_size": -128}, "hidden_size"),
        ("dense", {"num_hidden_layers": 2}, "layers.1"),
        ("dense", {"vocab_size": 10**12}, "vocab"),
        ("dense", {"hidden_act": "gelu"}, "gelu|hidden_act"),
        ("dense", {"rope_scaling": {"rope_type": "longrope"}}, "longrope|rope"),
        ("dense", {"quantization": {"bits": 4, "group_size": 64}}, "MLX"),
        ("untied", {"schema_version": 3}, "schema_version"),
        ("untied", {"base_model_type": "llama"}, "base_model_type"),
        ("untied", {"tensor_namespace": "other"}, "tensor_namespace"),
        ("untied", {"gdn_activation_layout": "tiled"}, "gdn_activation_layout"),
        ("untied", {"modules": None}, "modules"),
    ],
    ids=str,
)
def test_a_wrong_config(refusal, tmp_path, name, changes, cause):
    folder = variants.folder(tmp_path / "model", "mlx", name)
    variants.edit_json(folder / "config.json", **changes)
    assert re.search(cause, refusal(folder))


@pytest.mark.parametrize(("name", "prefix"), [("dense", ""), ("untied", "language_model.")])
@pytest.mark.parametrize("module", ["model.layers.0.mlp.up_proj", "model.embed_tokens"])
def test_an_ordinary_affine_mlx_quantisation(trit, tmp_path, name, prefix, module):
    file = variants.Safetensors(variants.folder(tmp_path / "model", "mlx", name) / "model.safetensors")
    file.fill(f"{prefix}{module}.biases", np.float16(-0.3).tobytes())
    file.save()
    assert "ordinary MLX quantisation" in trit.refuses("run", file.path.parent, "hi", "-n", 1)


def test_a_folder_with_no_model(refusal, tmp_path, fixtures):
    assert "config.json" in refusal(tmp_path)
    shutil.copy(fixtures / "dense-1bit-mlx" / "model.safetensors", tmp_path)
    assert "folder" in refusal(tmp_path / "model.safetensors")
