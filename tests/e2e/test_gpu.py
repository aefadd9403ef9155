"""The program on Vulkan, for which lavapipe stands in, and on machines without it. tests/gpu has the kernels."""

import platform
import subprocess
from pathlib import Path

import pytest
from served import until
from test_trained import GREEDY

LAVAPIPE = Path(f"/usr/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json")
needs_lavapipe = pytest.mark.skipif(not LAVAPIPE.exists(), reason="needs lavapipe")


@pytest.fixture
def command(fixtures):
    return ["run", fixtures / "dense-1bit-Q1_0.gguf", "--raw", "one", "-n", 1]


@pytest.fixture
def validated(trit):
    """The layers write to standard output."""
    trit.env |= {
        "VK_ICD_FILENAMES": LAVAPIPE,
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    }
    return trit


@pytest.mark.skipif(platform.system() != "Linux", reason="hides the loader from ld.so")
def test_it_starts_without_a_loader(trit, command, tmp_path):
    assert "libvulkan" not in subprocess.check_output(["ldd", trit.path], text=True)
    for name in ("libvulkan.so", "libvulkan.so.1"):
        (tmp_path / name).touch()
    trit.env["LD_LIBRARY_PATH"] = tmp_path
    assert "on the CPU" in trit(*command).stderr
    assert "cannot open its loader" in trit.refuses(*command, "--device", "vulkan")


def test_a_missing_driver_is_refused(trit, command, tmp_path):
    env = {"VK_ICD_FILENAMES": tmp_path / "none.json"}
    assert "no driver was found" in trit.refuses(*command, "--device", "vulkan", env=env)


@needs_lavapipe
def test_auto_leaves_a_software_rasteriser_alone(trit, command):
    assert "on the CPU" in trit(*command, "--device", "auto", "-ngl", 99, env={"VK_ICD_FILENAMES": LAVAPIPE}).stderr


@needs_lavapipe
def test_smollm2_answers_as_transformers_does(validated, smollm2):
    done = validated("run", smollm2, GREEDY["question"], "--no-quantize", "--temp", 0, "-n", 8, "--device", "vulkan")
    assert "software rasteriser" in done.stderr
    assert len(done.stdout.split()) > 4 and GREEDY["text"].startswith(done.stdout.rstrip("\n"))


@needs_lavapipe
def test_the_server_counts_a_gpu_that_shares_the_hosts_memory_against_both(serve, fixtures):
    """lavapipe offers 2 GiB. Its working space and transfer blocks are over 128 MiB, and the CPU's under 10."""
    command = [fixtures / "dense-1bit-Q1_0.gguf", "--device", "vulkan", "--no-warmup"]
    env = {"VK_ICD_FILENAMES": LAVAPIPE, "GALLIVM_PERF": "nopt"}
    tight = serve(*command, "--memory-limit", 300, env=env)
    tight.wait_for_log("loaded .* on llvmpipe")
    assert tight.metrics()["trit:memory_budget_bytes"] == 300 << 20
    assert tight.metrics()["trit:memory_used_bytes"] > 128 << 20
    ample = serve(*command, env=env)
    ample.wait_for_log("loaded .* on llvmpipe")
    assert ample.metrics()["trit:memory_budget_bytes"] <= 2 << 30


@pytest.mark.release
@needs_lavapipe
def test_a_server_loads_its_model_again_when_the_device_is_lost(trit, serve, fixtures, tmp_path):
    loss, body = tmp_path / "loss", {"prompt": "one", "temperature": 0, "n_predict": 2}
    env = {"LD_LIBRARY_PATH": Path(trit.path).with_name("losing-loader"), "TRIT_TEST_LOSS": loss}
    env |= {"VK_ICD_FILENAMES": LAVAPIPE, "GALLIVM_PERF": "nopt"}
    server = serve(fixtures / "chat" / "tiny.gguf", "--device", "vulkan", "--no-warmup", env=env)
    before = server.ask("/completion", **body)["content"]
    loss.touch()
    assert server.post("/completion", body).status >= 500
    assert server.get("/health").status == 503
    loss.unlink()
    until(lambda: server.get("/health").status == 200)
    assert server.ask("/completion", **body)["content"] == before
