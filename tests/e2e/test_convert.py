"""trit convert, against the files that tests/tools/packing.py writes from the same weights."""

import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import time

import numpy as np
import pytest
import variants
from fixtures import Model, Spec
from packing import TYPE_IDS, Matrix, encode, write_safetensors
from vision_fixture import png

FORMATS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
TOKENS = "5,77,250,3,190,41,8"


class Gguf:
    """`tensors` maps a name to its shape, its type's id and its bytes with their padding."""

    def __init__(self, path):
        self.data, self.at = path.read_bytes(), 8
        n_tensors, n_keys = self.take(10), self.take(10)
        self.metadata = {self.take(8): self.take(self.take(4)) for _ in range(n_keys)}
        table = [
            (self.take(8), [self.take(10) for _ in range(self.take(4))], self.take(4), self.take(10))
            for _ in range(n_tensors)
        ]
        body = self.data[self.at + -self.at % 32 :]
        ends = [entry[3] for entry in table[1:]] + [len(body)]
        self.tensors = {t[0]: (t[1], t[2], body[t[3] : end]) for t, end in zip(table, ends, strict=True)}

    def take(self, kind):
        if kind == 9:
            kind = self.take(4)
            return [self.take(kind) for _ in range(self.take(10))]
        layout = f"<{self.take(10)}s" if kind == 8 else f"<{FORMATS[kind]}"
        (value,) = struct.unpack_from(layout, self.data, self.at)
        self.at += struct.calcsize(layout)
        return value.decode() if kind == 8 else value

    def floats(self, name):
        shape, kind, data = self.tensors[name]
        values = np.frombuffer(data, {0: "<f4", 1: "<f2", 30: "<u2"}[kind], np.prod(shape))
        return (values.astype("<u4") << 16).view("<f4") if kind == 30 else values.astype("<f4")


def convert(trit, source, out, *flags):
    assert trit("convert", source, out, "--force", *flags).stdout == ""
    return Gguf(out)


def logits(trit, model, *flags):
    return trit("logits", model, "--tokens", TOKENS, "--out", "-", *flags).stdout


def assert_same_weights(ours, theirs):
    """Floats may differ in type, and ssm_a in how its exponential was rounded."""
    assert ours.tensors.keys() == theirs.tensors.keys()
    for name, tensor in theirs.tensors.items():
        assert ours.tensors[name][0] == tensor[0], name
        if tensor[1] in (0, 1, 30):
            slack = 2e-7 if name.endswith("ssm_a") else 0
            np.testing.assert_allclose(ours.floats(name), theirs.floats(name), rtol=slack, err_msg=name)
        else:
            assert ours.tensors[name] == tensor, name


def without_mtp(gguf, arch="qwen35"):
    if gguf.metadata.pop(f"{arch}.nextn_predict_layers", 0):
        gguf.metadata[f"{arch}.block_count"] -= 1
        block = f"blk.{gguf.metadata[f'{arch}.block_count']}."
        gguf.tensors = {name: t for name, t in gguf.tensors.items() if not name.startswith(block)}
    return gguf


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("dense-ternary", "Q2_0_legacy", "Q2_0"),
        ("dense-ternary", "Q2_0", "PTQ1_0"),
        ("dense-ternary", "PTQ1_0", "Q2_0_legacy"),
        ("rotated-v2", "Q2_0", "PQ2_0"),
    ],
)
def test_ternary_packings_convert_byte_for_byte(trit, fixtures, tmp_path, name, source, target):
    ours = convert(trit, fixtures / f"{name}-{source}.gguf", tmp_path / "out", "--type", target.lower())
    theirs = Gguf(fixtures / f"{name}-{target}.gguf")
    assert list(ours.tensors.items()) == list(theirs.tensors.items())
    assert ours.metadata.items() >= theirs.metadata.items()
    assert ours.metadata["general.file_type"] == {"PQ2_0": 141, "PTQ1_0": 143}.get(target, 41)


def test_tq_packings_and_code_3(trit, tmp_path):
    model = Model("tq", Spec("llama", ("TQ1_0",), (), ff=256, layers=1, head_dim=64))
    for packing in ("PQ2_0", "TQ1_0", "TQ2_0"):
        model.write_gguf(tmp_path / packing, packing)
    for source, target in (("PQ2_0", "TQ1_0"), ("TQ1_0", "TQ2_0"), ("TQ2_0", "PQ2_0")):
        ours = convert(trit, tmp_path / source, tmp_path / "out", "--type", target)
        assert ours.tensors == Gguf(tmp_path / target).tensors

    matrix = model.tensors["model.layers.0.mlp.up_proj.weight"]
    matrix.codes[7, 9], matrix.scale[7] = 3, 0.5
    model.write_gguf(tmp_path / "three", "TQ2_0")
    ours = convert(trit, tmp_path / "three", tmp_path / "out", "--type", "Q2_0")
    assert ours.tensors["blk.0.ffn_up.weight"][2] == matrix.blocks("Q2_0").tobytes()
    assert "blk.0.ffn_up.weight" in trit.refuses("convert", tmp_path / "three", tmp_path / "no", "--type", "PTQ1_0")


@pytest.mark.parametrize(
    ("name", "packing"),
    [
        ("dense-1bit", "Q1_0"),
        ("hybrid-1bit", "Q1_0"),
        pytest.param("rotated-v1", "PTQ1_0", marks=pytest.mark.slow),
        ("rotated-v2", "Q2_0"),
    ],
)
def test_an_mlx_pack_becomes_the_published_gguf(trit, fixtures, tmp_path, name, packing):
    source, out = fixtures / f"{name}-mlx", tmp_path / "out"
    ours = convert(trit, source, out, "--type", packing)
    theirs = without_mtp(Gguf(fixtures / f"{name}-{packing}.gguf"))
    assert_same_weights(ours, theirs)
    for key, value in theirs.metadata.items():
        if key.endswith("weight_names"):
            assert sorted(ours.metadata[key]) == sorted(value)
        elif key != "general.name" and not key.endswith("_token_id"):
            assert ours.metadata[key] == value, key
    assert logits(trit, out) == logits(trit, source)


@pytest.mark.parametrize("name", ["llama", "qwen2", "mtp"])
def test_a_float_checkpoint_gives_the_same_bits(trit, fixtures, tmp_path, name):
    source, out = fixtures / f"{name}-hf", tmp_path / "out"
    ours = convert(trit, source, out)
    assert logits(trit, out) == logits(trit, source, "--no-quantize")
    if name == "mtp":
        assert_same_weights(ours, Gguf(fixtures / "mtp-F16.gguf"))
        assert ours.metadata["qwen35.nextn_predict_layers"] == 1


def test_q8_0_rounds_to_the_nearest_step(trit, tmp_path):
    source, out = variants.folder(tmp_path / "in", "hf", "tied"), tmp_path / "out"
    exact = convert(trit, source, out)
    assert "--lossy" in trit.refuses("convert", source, out, "--type", "Q8_0", "--force")
    assert "were rounded" in trit("convert", source, out, "--type", "Q8_0", "--lossy", "--force").stderr
    ours = Gguf(out).tensors
    blocks = np.frombuffer(ours["blk.0.ffn_up.weight"][2], [("scale", "<f2", 1), ("codes", "i1", 32)])
    x, step = exact.floats("blk.0.ffn_up.weight").reshape(-1, 32), blocks["scale"].astype(float)
    assert (abs(step * blocks["codes"] - x) <= 0.501 * step).all()
    assert (step <= abs(x).max(1, keepdims=True) / 126).all()
    assert ours["blk.0.ssm_alpha.weight"] == exact.tensors["blk.0.ssm_alpha.weight"]


def test_unpacked_weights_pack_again_without_loss(trit, tmp_path):
    packed = variants.gguf().write(tmp_path / "packed")
    matrix = variants.gguf().tensors["blk.0.ffn_up.weight"][0]
    for kind in ("F32", "F16", "Q8_0", "PTQ1_0"):
        unpacked = convert(trit, packed, tmp_path / kind, "--type", kind)
        assert unpacked.tensors["blk.0.ffn_up.weight"][1] == TYPE_IDS[kind]
        convert(trit, tmp_path / kind, tmp_path / "again", "--type", "Q1_0")
        assert logits(trit, tmp_path / "again") == logits(trit, packed)
    assert np.array_equal(Gguf(tmp_path / "F16").floats("blk.0.ffn_up.weight"), matrix.values().ravel())


@pytest.mark.parametrize("kind", ["Q1_0", "TQ1_0", "BF16"])
def test_a_loss_is_refused_unless_it_is_asked_for(trit, tmp_path, kind):
    model = variants.gguf("untied")
    source, out = model.write(tmp_path / "in"), tmp_path / "out"
    out.write_text("precious")
    assert f"{kind} cannot hold" in trit.refuses("convert", source, out, "--type", kind, "--force")
    assert out.read_text() == "precious" and sorted(tmp_path.iterdir()) == [source, out]

    ours = convert(trit, source, out, "--type", kind, "--lossy").tensors["blk.0.ffn_up.weight"][2]
    x = model.tensors["blk.0.ffn_up.weight"][0].values()
    if kind == "BF16":
        bits = x.view("<u4")
        expected = (bits + 0x7FFF + (bits >> 16 & 1) & 0xFFFF0000).view("<f4")
        assert np.array_equal(Gguf(out).floats("blk.0.ffn_up.weight"), expected.ravel())
        return
    groups = x.astype(float).reshape(len(x), -1, 128 if kind == "Q1_0" else 256)
    kept = abs(groups) > (-1 if kind == "Q1_0" else 0.7 * abs(groups).mean(-1, keepdims=True))
    scale = ((abs(groups) * kept).sum(-1) / np.maximum(kept.sum(-1), 1)).astype("<f4").astype("<f2")
    codes = (groups > 0) if kind == "Q1_0" else 1 + np.sign(groups) * kept
    assert ours == encode(Matrix(codes.reshape(x.shape).astype(np.uint8), scale, 1, 1), kind).tobytes()


def test_settings_of_a_folder_carry_over(trit, tmp_path):
    folder = variants.folder(tmp_path / "in", "mlx")
    sampling = {"temperature": 0.25, "top_k": 7, "top_p": 0.5, "eos_token_id": [292, 40]}
    (folder / "generation_config.json").write_text(json.dumps(sampling))
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}!")
    keys = convert(trit, folder, tmp_path / "out").metadata
    ours = {key.removeprefix("general.sampling."): v for key, v in keys.items() if "sampling" in key}
    assert ours == {"temp": 0.25, "top_k": 7, "top_p": 0.5}
    assert keys["tokenizer.chat_template"] == "{{ messages[0].content }}!"
    assert (keys["tokenizer.ggml.eos_token_id"], keys["tokenizer.ggml.eot_token_id"]) == (292, 40)

    variants.edit_json(folder / "tokenizer.json", pre_tokenizer={"type": "ByteLevel", "use_regex": False})
    assert "tokenizer splits text" in trit.refuses("convert", folder, tmp_path / "out")


def test_scaled_rope_carries_over(trit, tmp_path):
    Model("rope", Spec("llama", ("F16",), (), embd=128, ff=128, layers=1, head_dim=64)).write_hf(tmp_path / "in")
    plain = logits(trit, tmp_path / "in", "--no-quantize")
    scaling = {"factor": 8, "original_max_position_embeddings": 16, "low_freq_factor": 1, "high_freq_factor": 4}
    for kind in ("linear", "yarn", "llama3"):
        variants.edit_json(tmp_path / "in/config.json", rope_scaling=scaling | {"rope_type": kind})
        convert(trit, tmp_path / "in", tmp_path / "out")
        ours, theirs = logits(trit, tmp_path / "out"), logits(trit, tmp_path / "in", "--no-quantize")
        assert theirs != plain
        ours, theirs = (np.frombuffer(text.encode(errors="surrogateescape"), "<f4") for text in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-2 if kind == "llama3" else 0)
    variants.edit_json(tmp_path / "in/config.json", rope_scaling=scaling | {"rope_type": "yarn", "beta_fast": 8})
    assert "beta_fast" in trit.refuses("convert", tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize("name", ["hf", "mlx"])
def test_a_tower_becomes_the_file_that_llama_cpp_writes(trit, fixtures, tmp_path, name):
    convert(trit, fixtures / "vision" / name, tmp_path / "m.GGUF")
    ours, theirs = Gguf(tmp_path / "m-mmproj.gguf"), Gguf(fixtures / "vision/mmproj-F16.gguf")
    assert_same_weights(ours, theirs)
    limits = {"clip.vision.image_min_pixels", "clip.vision.image_max_pixels"}
    settings = {k: v for k, v in ours.metadata.items() if k.startswith("clip.") and k not in limits}
    assert settings.items() <= theirs.metadata.items()
    assert "m-mmproj.gguf (projector, used)" in trit("inspect", tmp_path / "m.GGUF").stdout
    assert "second file" in trit.refuses("convert", fixtures / "vision" / name, "-")


@pytest.mark.parametrize("side", [32, 640])
def test_a_converted_tower_sees_an_image_as_its_folder_does(trit, fixtures, tmp_path, side):
    """One image is enlarged by the folder's limits, and the other is shrunk."""
    folder = shutil.copytree(fixtures / "vision/hf", tmp_path / "in")
    variants.edit_json(folder / "preprocessor_config.json", min_pixels=4096, max_pixels=16384)
    tower = json.loads((folder / "config.json").read_text())["vision_config"]
    variants.edit_json(folder / "config.json", vision_config=tower | {"rope_parameters": {"rope_theta": 50}})
    convert(trit, folder, tmp_path / "m.gguf")
    (tmp_path / "a.png").write_bytes(png(np.random.default_rng(1).integers(256, size=(side, side, 3))))
    pad = json.loads((folder / "config.json").read_text())["image_token_id"]
    options = ["--no-quantize", "--image", tmp_path / "a.png", "--tokens", f"1,{pad},2"]

    def logits(model, *more):
        trit("logits", model, *options, *more, "--out", tmp_path / "out", "--force")
        return np.fromfile(tmp_path / "out", "<f4")

    sizes = "--image-min-tokens", 4, "--image-max-tokens", 16
    ours, theirs = logits(tmp_path / "m.gguf"), logits(folder)
    assert np.array_equal(ours, logits(tmp_path / "m.gguf", *sizes))
    # GGUF splits the patch's product in two, so rounding differs, but far less than another RoPE base would.
    usual_base = logits(tmp_path / "m.gguf", *sizes, "--mmproj", fixtures / "vision/mmproj-F16.gguf")
    assert abs(ours - theirs).max() < abs(usual_base - theirs).max() / 10


def test_a_stray_tensor_is_never_dropped_silently(trit, tmp_path):
    folder = variants.folder(tmp_path / "in", "hf")
    write_safetensors(folder / "more.safetensors", {"score.weight": (np.ones((2, 128)), "F32")})
    index = folder / "model.safetensors.index.json"
    shards = json.loads(index.read_text())["weight_map"]
    variants.edit_json(index, weight_map=shards | {"score.weight": "more.safetensors"})
    assert "score.weight has no place" in trit.refuses("convert", folder, tmp_path / "out")
    assert "score.weight has no place" in trit("convert", folder, tmp_path / "out", "--lossy").stderr


def test_refusals(trit, tmp_path):
    source, folder = variants.gguf().write(tmp_path / "in"), variants.folder(tmp_path / "folder", "mlx")
    before = source.read_bytes()
    (tmp_path / "soft").symlink_to(source)
    os.link(source, tmp_path / "hard")
    for name in ("in", "soft", "hard"):
        assert "this is the input" in trit.refuses("convert", source, tmp_path / name, "--type", "F16")
    for name in ("model.safetensors", "config.json"):
        assert "this is the input" in trit.refuses("convert", folder, folder / name)
    assert source.read_bytes() == before
    assert "do not divide" in trit.refuses("convert", source, tmp_path / "out", "--type", "TQ2_0", "--lossy")
    assert "Q4_K" in trit.refuses("convert", source, tmp_path / "out", "--type", "Q4_K", status=2)
    assert "OUT" in trit.refuses("convert", source, status=2)
    assert "cannot be written" in trit.refuses("convert", source, tmp_path / "no/out")


def test_a_full_disk_leaves_nothing(trit, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    source = variants.gguf().write(tmp_path / "in")
    assert "cannot be written" in trit.refuses("convert", source, tmp_path / "out", "--type", "F32", preexec_fn=limit)
    assert list(tmp_path.iterdir()) == [source]


def bytes_written(pid):
    with open(f"/proc/{pid}/io") as counters:
        return int(dict(line.split(": ") for line in counters)["wchar"])


def test_a_kill_leaves_nothing(trit, fixtures, tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except (AttributeError, OSError):
        pytest.skip("this file system has no nameless files")
    words = [trit.path, "convert", fixtures / "rotated-v1-PQ2_0.gguf", tmp_path / "out", "--type", "F32"]
    with subprocess.Popen(words, env=trit.env) as process:
        # It runs only in short turns, so that it cannot finish unseen.
        while process.poll() is None and bytes_written(process.pid) < 100_000:
            process.send_signal(signal.SIGCONT)
            time.sleep(0.0005)
            process.send_signal(signal.SIGSTOP)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.release
def test_a_trained_model_keeps_its_tokens_template_and_logits(trit, smollm2, tmp_path):
    out = tmp_path / "out.gguf"
    trit("convert", smollm2, out)
    text = "<|im_start|>Grüße, 世界!\r\n\t 12345 don't \x7f\xad\xa0 🙂"
    assert trit("tokenize", out, input=text).stdout == trit("tokenize", smollm2, input=text).stdout
    assert logits(trit, out) == logits(trit, smollm2, "--no-quantize")
    assert "Paris" in trit("run", out, "What is the capital of France?", "--temp", 0, "-n", 10).stdout
    out.unlink()
