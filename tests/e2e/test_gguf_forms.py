"""GGUF files as llama.cpp's tools and Ollama write them: fused, split, and under other names."""

import json
import shutil

import converted
import numpy as np
import pytest
import variants
from converted import PARTS, logits

H = "prism.hadamard."


@pytest.fixture
def split(tmp_path):
    return converted.unpack(tmp_path, *PARTS)


# Fused tensors


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen35"])
def test_the_converters_fused_tensors(trit, tmp_path, architecture):
    model = converted.unpack(tmp_path, f"{architecture}.gguf")
    assert not any("attn_k.weight" in name or "ssm_alpha" in name for name in converted.read(model)[1])
    assert converted.error(logits(trit, model), architecture) < 0.005


@pytest.mark.parametrize("listed", ["fused", "separate"])
def test_fused_tensors_of_a_rotated_model(trit, tmp_path, listed):
    model = variants.gguf("untied")
    expected = logits(trit, model.write(tmp_path / "plain.gguf"))
    names = model.metadata[H + "weight_names"]
    for whole, *pieces in [
        ["blk.0.attn_qkv_gate.weight", "blk.0.attn_qkv.weight", "blk.0.attn_gate.weight"],
        ["blk.0.ssm_beta_alpha.weight", "blk.0.ssm_beta.weight", "blk.0.ssm_alpha.weight"],
        ["blk.1.attn_qkv.weight", *(f"blk.1.attn_{x}.weight" for x in "qkv")],
    ]:
        converted.fuse(model.tensors, whole, *pieces)
        if listed == "fused" and pieces[0] in names:
            names[:] = [name for name in names if name not in pieces] + [whole]
    assert logits(trit, model.write(tmp_path / "fused.gguf")) == expected
    trit("convert", tmp_path / "fused.gguf", tmp_path / "again.gguf", "--type", "PTQ1_0")
    assert logits(trit, tmp_path / "again.gguf") == expected


def test_a_fused_tensor_that_does_not_fit(trit, tmp_path):
    model = variants.gguf()
    k = model.tensors["blk.0.attn_k.weight"]
    converted.fuse(model.tensors, "blk.0.attn_qkv.weight", "blk.0.attn_q.weight", "blk.0.attn_k.weight")
    assert "blk.0.attn_qkv.weight has 192 rows" in trit.refuses("inspect", model.write(tmp_path / "short.gguf"))
    converted.fuse(model.tensors, "blk.0.attn_qkv.weight", "blk.0.attn_qkv.weight", "blk.0.attn_v.weight")
    model.tensors["blk.0.attn_k.weight"] = k
    assert "two tensors are named blk.0.attn_k" in trit.refuses("inspect", model.write(tmp_path / "twice.gguf"))


# Split files


def test_a_split_file_is_the_whole_one(trit, tmp_path, split):
    expected = logits(trit, converted.unpack(tmp_path, "qwen35.gguf"))
    assert logits(trit, split) == expected
    size = sum(len(converted.files()[name]) for name in PARTS)
    assert json.loads(trit("inspect", split, "--json").stdout)["file_bytes"] == size
    report = trit("validate", split).stdout
    assert all(name in report for name in PARTS)
    trit("convert", split, tmp_path / "merged.gguf")
    assert logits(trit, tmp_path / "merged.gguf") == expected
    assert not [key for key in converted.read(tmp_path / "merged.gguf")[0] if key.startswith("split.")]
    assert "this is the input" in trit.refuses("convert", split, tmp_path / PARTS[2], "--force")


def test_each_part_shows_its_own_meaning_of_type_42(trit, fixtures, tmp_path):
    parts = converted.split(fixtures / "dense-ternary-Q2_0.gguf", tmp_path, "m")
    legacy = converted.split(fixtures / "dense-ternary-Q2_0_legacy.gguf", tmp_path, "legacy")
    shutil.copy(legacy[1], parts[1])
    assert logits(trit, parts[0]) == logits(trit, fixtures / "dense-ternary-PQ2_0.gguf")


def test_a_set_of_parts_that_is_not_whole(trit, tmp_path, split):
    assert "part 2 of a split file; give the first" in trit.refuses("run", tmp_path / PARTS[1], "hi")
    assert "NAME-00001-of-00003.gguf" in trit.refuses("run", shutil.copy(split, tmp_path / "renamed.gguf"), "hi")
    (tmp_path / PARTS[2]).write_bytes(converted.files()[PARTS[2]][:-100])
    assert f"{PARTS[2]}: truncated" in trit.refuses("run", split, "hi")
    shutil.copy(tmp_path / PARTS[1], tmp_path / PARTS[2])
    assert f"{PARTS[2]}: damaged: this is not part 3" in trit.refuses("run", split, "hi")
    (tmp_path / PARTS[2]).unlink()
    assert f"{PARTS[2]}: part 3 of 3 is missing" in trit.refuses("run", split, "hi")
    converted.unpack(tmp_path, PARTS[2])
    metadata, tensors = converted.read(tmp_path / PARTS[2])
    variants.Gguf(metadata, dict(list(tensors.items())[1:])).write(tmp_path / PARTS[2])
    assert "split.tensors.count" in trit.refuses("run", split, "hi")


def test_split_sidecars_are_found_beside_a_split_model(trit, fixtures, tmp_path):
    vision = fixtures / "vision"
    model = converted.split(vision / "model-PQ2_0.gguf", tmp_path, "cat-PQ2_0")[0]
    converted.split(vision / "mmproj-Q8_0.gguf", tmp_path, "cat-mmproj-Q8_0", 2)
    ask = ["What is it?", "--image", vision / "first.png", "-n", 12, "--temp", 0]
    whole = trit("run", vision / "model-PQ2_0.gguf", "--mmproj", vision / "mmproj-Q8_0.gguf", *ask)
    assert trit("run", model, *ask).stdout == whole.stdout != ""


def test_a_split_drafter_with_fused_tensors(trit, fixtures, tmp_path):
    target, whole = fixtures / "dense-ternary-PQ2_0.gguf", fixtures / "dense-ternary-dflash.gguf"
    drafter = variants.Gguf(*converted.read(whole))
    converted.fuse(drafter.tensors, "blk.0.attn_qkv.weight", *(f"blk.0.attn_{x}.weight" for x in "qkv"))
    first = converted.split(drafter.write(tmp_path / "fused.gguf"), tmp_path, "drafter")[0]
    assert trit("validate", target, "-md", first).stdout.count("drafter-0000") == 3
    assert "speculation dflash" in trit("run", target, "-md", first, "hi", "-n", 8).stderr


def test_the_cache_folder_knows_every_part(serve, tmp_path):
    model = variants.gguf()
    parts = converted.split(model.write(tmp_path / "whole.gguf"), tmp_path, "m")

    def reused():
        server = serve(parts[0], "--cache-dir", tmp_path / "cache")
        timings = server.ask("/completion", prompt="word " * 120, n_predict=1)["timings"]
        server.stop()
        return timings["cache_n"]

    assert reused() == 0 < reused()
    metadata, tensors = converted.read(parts[2])
    name = next(name for name in tensors if "norm" in name)
    tensors[name] = np.ones(tensors[name][0].shape, np.float32), "F32"
    variants.Gguf(metadata, tensors).write(parts[2])
    assert reused() == 0


# Ollama's own files


def test_ollamas_qwen35(trit, fixtures, tmp_path):
    model = fixtures / "mtp-ollama.gguf"
    assert logits(trit, model) == logits(trit, fixtures / "mtp-F16.gguf")
    assert json.loads(trit("inspect", model, "--json").stdout)["drafter"] == "MTP"
    trit("convert", model, tmp_path / "again.gguf", "--type", "F32")
    trit("validate", tmp_path / "again.gguf")


def test_ollamas_list_of_tokens_that_end_a_reply(trit, tmp_path):
    ask = ["hi", "-n", 3, "--logit-bias", "64+1000"]
    assert trit("run", variants.gguf().write(tmp_path / "m.gguf"), *ask).stdout == "aaa\n"
    model = variants.gguf().write(tmp_path / "m.gguf", **{"tokenizer.ggml.eos_token_ids": [292, 64]})
    assert trit("run", model, *ask).stdout.strip() == ""


# MTP heads


def test_a_head_in_the_file_drafts_unasked_in_serve_and_launch(trit, serve, fixtures, tmp_path):
    model = fixtures / "mtp-F16.gguf"
    server = serve(model)
    assert server.ask("/completion", prompt="one two", n_predict=32, ignore_eos=True)["timings"]["draft_n"] > 0
    server.wait_for_log("speculation mtp")
    (tmp_path / "pi").write_text("#!/bin/sh\n")
    (tmp_path / "pi").chmod(0o755)
    assert "speculation mtp" in trit("launch", "pi", model, "-v", env={"PATH": tmp_path}).stderr
