"""-ngl, on lavapipe and on the CUDA emulator. test_stages has every split."""

import dataclasses

import numpy as np
import pytest
import variants
from conftest import DATA
from fixtures import Model
from packing import write_gguf
from test_cuda import emulated  # noqa: F401
from test_gpu import LAVAPIPE, needs_lavapipe

MODEL = "hybrid-1bit-Q1_0.gguf"
ON_LAVAPIPE = {"VK_ICD_FILENAMES": LAVAPIPE, "GALLIVM_PERF": "nopt"}


@pytest.mark.parametrize("value", ["some", "-2", "1.5", ""])
def test_a_bad_number_of_layers_is_refused(trit, value):
    assert "not a number of layers, all or auto" in trit.refuses("run", "m", "hi", "-ngl", value, status=2)


@pytest.mark.parametrize("flags", [["-ngl", 0, "--device", "cuda:9"], ["--n-gpu-layers", "all", "--device", "cpu"]])
def test_no_layers_is_the_cpu(trit, serve, fixtures, flags):
    assert "on the CPU" in trit("run", fixtures / MODEL, "hi", "-n", 1, *flags).stderr
    serve(fixtures / MODEL, *flags).wait_for_log("loaded .* on (the )?CPU")


@pytest.mark.release
@needs_lavapipe
def test_a_split_is_announced_and_matches_transformers(trit, fixtures, tmp_path):
    tokens = ",".join((fixtures / "hybrid-1bit.tokens").read_text().split(",")[:4])
    command = ["logits", fixtures / MODEL, "--tokens", tokens, "--out", tmp_path / "out", "--device", "vulkan"]
    assert "2 of 8 layers on llvmpipe" in trit(*command, "-ngl", 2, env=ON_LAVAPIPE).stderr
    ours = np.fromfile(tmp_path / "out", "<f4")
    theirs = np.fromfile(DATA / "fixtures" / "hybrid-1bit.logits", "<f4")[: ours.size]
    assert np.linalg.norm(ours - theirs) < 0.06 * np.linalg.norm(theirs)


def test_auto_leaves_on_the_cpu_what_does_not_fit(emulated, tmp_path):  # noqa: F811
    """The card has 2 GiB. At this context the KV of each of the two layers takes 1.5 GiB."""
    model = tmp_path / "m.gguf"
    metadata, tensors = Model("two", dataclasses.replace(variants.SPECS["dense"], layers=2)).gguf("Q1_0")
    write_gguf(model, metadata | {"qwen3.context_length": 1 << 24}, tensors)
    command = ["run", model, "--raw", "one", "-n", 1, "--device", "cuda"]
    assert "layers on" not in emulated(*command).stderr
    assert "1 of 2 layers on Emulated sm_90" in emulated(*command, "-c", 6 << 20).stderr
    assert "a lower -ngl" in emulated.refuses(*command, "-c", 6 << 20, "-ngl", "all")
    assert "even one layer of the model needs" in emulated.refuses(*command, "-c", 12 << 20)


@pytest.mark.release
def test_a_cache_file_belongs_to_its_split(emulated, serve, fixtures, tmp_path):  # noqa: F811
    def ask(layers):
        server = serve(fixtures / MODEL, "--device", "cuda", "-ngl", layers, "--cache-dir", tmp_path, "--no-warmup")
        server.wait_for_log(f"{layers} of 8 layers on Emulated sm_90")
        reply = server.post("/completion", {"prompt": list(range(1, 71)), "temperature": 0, "n_predict": 3}).json
        server.stop()
        return reply["timings"]["cache_n"], reply["content"]

    cold, again, other = ask(1), ask(1), ask(2)
    assert (cold[0], other[0]) == (0, 0) and again[0] > 64 and again[1] == cold[1]
