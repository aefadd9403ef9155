"""The program on CUDA, for which the emulator stands in, and on machines without it. tests/cuda has the driver."""

import platform
import subprocess
from pathlib import Path

import pytest
from test_trained import GREEDY

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="the emulator needs Linux on x86-64"
)


@pytest.fixture
def command(fixtures):
    return ["run", fixtures / "dense-1bit-Q1_0.gguf", "--raw", "one", "-n", 1, "--device", "cuda"]


@pytest.fixture
def emulated(trit):
    folder = Path(trit.path).parent / "cuda-emulator"
    assert (folder / "libcuda.so.1").exists(), "make cuda-emulator builds it"
    trit.env["LD_LIBRARY_PATH"] = str(folder)
    return trit


def test_it_starts_without_a_driver(trit, command, tmp_path):
    assert "libcuda" not in subprocess.check_output(["ldd", trit.path], text=True)
    (tmp_path / "libcuda.so.1").touch()
    trit.env["LD_LIBRARY_PATH"] = tmp_path
    assert "install NVIDIA's driver" in trit.refuses(*command)
    assert "on the CPU" in trit(*command[:-1], "cpu").stderr


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("FAULT", "old_driver", "the driver supports version 12.4, and trit needs 13.0; update it"),
        ("FAULT", "no_card", "there is no device"),
        ("FAULT", "out_of_memory", "out of memory"),
        ("FAULT", "illegal_address", "restart the program, or use --device cpu"),
        ("ARCH", "70", "the card is sm_70, and trit needs sm_75 or later; use --device vulkan"),
    ],
)
def test_a_driver_or_a_card_that_will_not_do_is_explained(emulated, command, setting, value, words):
    assert words in emulated.refuses(*command, env={f"TRIT_EMULATOR_{setting}": value})


def test_a_card_is_chosen_by_its_number(emulated, command):
    said = emulated(*command[:-1], "cuda:0").stderr
    assert "on Emulated sm_90" in said and "CUDA emulator:" not in said
    assert "the last is cuda:0" in emulated.refuses(*command[:-1], "cuda:1")


def test_smollm2_answers_as_transformers_does(emulated, smollm2):
    done = emulated("run", smollm2, GREEDY["question"], "--no-quantize", "--temp", 0, "-n", 8, "--device", "cuda")
    assert "on Emulated sm_90" in done.stderr and "CUDA emulator:" not in done.stderr
    assert len(done.stdout.split()) > 4 and GREEDY["text"].startswith(done.stdout.rstrip("\n"))


def test_the_server_answers_from_a_card_as_the_program_does(emulated, serve, fixtures):
    model = fixtures / "hybrid-1bit-Q1_0.gguf"
    alone = emulated("run", model, "--raw", "one", "--temp", 0, "-n", 6, "--device", "cuda").stdout
    server = serve(model, "--device", "cuda", "--no-warmup")
    server.wait_for_log("loaded .* on Emulated sm_90")
    reply = server.post("/completion", {"prompt": "one", "temperature": 0, "n_predict": 6}).json
    assert reply["tokens_predicted"] == 6 and reply["content"].strip() == alone.strip()
    assert not [line for line in server.log if "CUDA emulator:" in line]
