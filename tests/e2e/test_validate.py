"""trit validate, and serve --validate."""

import hashlib
import shutil
import socket

import numpy as np
import pytest
import variants
from fake_hub import digest

COMMIT = "c" * 40


def checks(done):
    return dict(line.split(None, 1) for line in done.stdout.splitlines())


def fails(trit, *args):
    done = trit(*args, status=1)
    assert "forward" not in checks(done)
    return done.stderr


def download(cache, files):
    """As the hub's clients leave a repository."""
    folder = cache / "models--o--n"
    for part in ("blobs", "refs", f"snapshots/{COMMIT}"):
        (folder / part).mkdir(parents=True)
    (folder / "refs/main").write_text(COMMIT)
    for path in files:
        name = digest(path.name, path.read_bytes())
        shutil.copy(path, folder / "blobs" / name)
        (folder / "snapshots" / COMMIT / path.name).symlink_to(f"../../blobs/{name}")
    return folder / "snapshots" / COMMIT


@pytest.mark.parametrize(
    ("name", "packings"),
    [("qwen2-mixed.gguf", "F32, F16, BF16, Q8_0, Q4_0, Q4_1"), ("vision/mlx", "F16, PQ2_0"), ("mtp-hf", "F32, Q8_0")],
)
def test_a_sound_model_passes(trit, fixtures, name, packings):
    passed = checks(trit("validate", fixtures / name))
    assert list(passed) == ["sha256", "structure", "tokenizer", "kernels", "forward"]
    assert passed["kernels"].endswith((packings, "nothing to compare"))


def test_a_checksum_that_is_given_or_in_the_catalog(trit, tmp_path):
    model = variants.gguf().write(tmp_path / "m.gguf")
    sha256 = hashlib.sha256(model.read_bytes()).hexdigest()
    assert checks(trit("validate", model))["sha256"] == f"{sha256}  m.gguf: none is known to compare with"
    assert "matches" in trit("validate", model, "--sha256", sha256.upper()).stdout
    assert sha256 in trit.refuses("validate", model, "--sha256", "0" * 64)
    assert "64 hexadecimal" in trit.refuses("validate", model, "--sha256", "abc", status=2)
    impostor = model.rename(tmp_path / "bonsai-1.7b-q1_0.gguf")
    assert "not the catalog's 3d7c6c90" in trit.refuses("validate", impostor)


@pytest.mark.parametrize("damaged", ["model.safetensors", "tokenizer_config.json"])
def test_a_download_is_held_to_the_hubs_checksums(trit, tmp_path, damaged):
    snapshot = download(tmp_path / "cache", variants.folder(tmp_path / "folder", "mlx").iterdir())
    trit.env["HF_HUB_CACHE"] = str(tmp_path / "cache")
    assert trit("validate", "o/n").stdout.count("matches the hub's checksum") == 5
    data = bytearray((snapshot / damaged).read_bytes())
    data[-5] ^= 1
    (snapshot / damaged).write_bytes(data)
    assert f"{damaged}: damaged or replaced" in fails(trit, "validate", "o/n")


@pytest.mark.parametrize("name", ["token_embd.weight", "blk.0.ffn_down.weight", "blk.0.attn_norm.weight"])
def test_a_weight_that_is_not_finite(trit, tmp_path, name):
    model = variants.gguf()
    tensor = model.tensors[name][0]
    getattr(tensor, "scale", tensor)[-1] = np.inf
    assert f"{name} holds a value that is not finite" in fails(trit, "validate", model.write(tmp_path / "m"))


def test_faults_that_loading_would_not_show(trit, fixtures, tmp_path):
    model = variants.gguf().write(tmp_path / "m", **{"tokenizer.chat_template": "{% if %}"})
    assert "template" in fails(trit, "validate", model)
    assert "hnorm" in fails(trit, "validate", fixtures / "refused/mtp.gguf")
    assert "cannot take images" in fails(trit, "validate", model, "--mmproj", fixtures / "vision/mmproj-Q8_0.gguf")


def test_serve_validates_without_serving(trit, tmp_path):
    model = variants.gguf().write(tmp_path / "m.gguf")
    done = trit("serve", model, "--validate", "--port", 0)
    assert "forward" in checks(done) and "listening" not in done.stderr
    (tmp_path / "bad.jinja").write_text("{% if %}")
    assert "bad.jinja" in fails(
        trit, "serve", model, "--validate", "--port", 0, "--chat-template-file", tmp_path / "bad.jinja"
    )
    assert "memory" in fails(trit, "serve", model, "--validate", "--port", 0, "--memory-limit", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in fails(trit, "serve", model, "--validate", "--port", taken.getsockname()[1])
