"""--device auto among the CPU, the CUDA emulator and a lavapipe that poses as a card, and what a GPU that
fails does to a run. test_choice has the arithmetic."""

import json
import time
from pathlib import Path

import pytest
from test_cuda import emulated, pytestmark  # noqa: F401
from test_gpu import LAVAPIPE, needs_lavapipe

MODEL = "dense-1bit-Q1_0.gguf"


class Machine:
    """It has the emulator's card. Naming a Vulkan driver, even none, has "auto" look for GPUs,
    and with -ngl it does so even for a tiny model."""

    def __init__(self, trit, fixtures):
        self.trit, self.model = trit, fixtures / MODEL
        self.cache = Path(trit.env["HOME"]) / ".cache" / "trit" / "devices"
        trit.env["VK_ICD_FILENAMES"] = "/dev/null"

    def add_vulkan_card(self):
        loader = Path(self.trit.path).with_name("losing-loader")
        self.trit.env["LD_LIBRARY_PATH"] += f":{loader}"
        self.trit.env |= {"VK_ICD_FILENAMES": str(LAVAPIPE), "GALLIVM_PERF": "nopt", "TRIT_TEST_CARD": "1"}

    def command(self, *args):
        return ["run", self.model, "--raw", "one", "--temp", 0, "-n", 4, "-t", 1, "-ngl", 99, *args]

    def run(self, *args, **env):
        return self.trit(*self.command(*args), env=env)

    def slow_the_cpu(self, timings=1, age=0):
        (saved,) = self.cache.glob("cpu-*.json")
        times = {"round_trip": 0, "decode": 1000, "prefill": 1000}
        saved.write_text(json.dumps(times | {"timings": timings, "when": time.time() - age}))


@pytest.fixture
def machine(emulated, fixtures):  # noqa: F811
    return Machine(emulated, fixtures)


@pytest.mark.release
def test_times_are_measured_once_and_the_card_is_checked_every_time(machine, serve):
    first = machine.run()
    assert "auto chose the CPU, which should" in first.stderr and "on Emulated sm_90 (cuda:0)" in first.stderr
    assert machine.run().stderr.splitlines()[0] == first.stderr.splitlines()[0]

    machine.slow_the_cpu()
    said = machine.run().stderr
    assert "auto chose Emulated sm_90 (cuda:0)" in said and "on Emulated sm_90: cuda kernels" in said
    server = serve(machine.model, "--no-warmup", "-ngl", 99)
    server.wait_for_log("loaded .* on Emulated sm_90")
    assert server.metrics()["trit:memory_budget_bytes"] <= 2 << 30

    wrong = machine.run(TRIT_EMULATOR_FAULT="wrong_mma")
    assert "auto chose the CPU; not Emulated sm_90 (cuda:0): it computes wrongly" in wrong.stderr
    assert wrong.stdout == first.stdout and not list(machine.cache.glob("gpu-*"))

    for saved in machine.cache.iterdir():
        saved.write_text('{"decode": ')
    assert "auto chose the CPU, which should" in machine.run().stderr


@pytest.mark.release
def test_a_timing_of_a_busy_device_does_not_last(machine):
    machine.run()
    machine.slow_the_cpu(age=700)
    assert "auto chose the CPU" in machine.run().stderr
    machine.slow_the_cpu(timings=3, age=1e7)
    assert "auto chose Emulated" in machine.run().stderr


@pytest.mark.slow
def test_a_server_that_stays_on_the_cpu_does_not_budget_the_card(machine, serve):
    server = serve(machine.model, "--no-warmup", "-ngl", 99, "--memory-limit", 3000)
    server.wait_for_log("auto chose the CPU")
    server.wait_for_log("loaded .* on the CPU")
    assert server.metrics()["trit:memory_budget_bytes"] == 3000 << 20


@pytest.mark.release
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("crash_at_start", "not cuda: its driver could not be asked: it crashed (Segmentation fault)"),
        pytest.param("illegal_address", "the device was lost", marks=pytest.mark.slow),
        pytest.param("hang_at_start", "not cuda: its driver could not be asked: it hung", marks=pytest.mark.slow),
        pytest.param("hang", "not Emulated sm_90 (cuda:0): it hung", marks=pytest.mark.slow),
    ],
)
def test_auto_survives_a_driver(machine, fault, words):
    done = machine.run(TRIT_EMULATOR_FAULT=fault)
    assert "auto chose the CPU; " in done.stderr and words in done.stderr
    assert done.stdout == machine.run("--device", "cpu").stdout


def test_a_tiny_model_waits_for_no_driver(machine):
    said = machine.trit("run", machine.model, "--raw", "one", "-n", 1, env={"TRIT_EMULATOR_FAULT": "crash_at_start"})
    assert "on the CPU" in said.stderr and "crashed" not in said.stderr and not machine.cache.exists()


@pytest.mark.release
def test_plain_kernels_stand_in_for_faster_ones_that_compute_wrongly(machine):
    done = machine.run("--device", "cuda", TRIT_EMULATOR_FAULT="wrong_overlap")
    assert "so the plain ones are in use" in done.stderr and "CUDA emulator:" not in done.stderr
    assert done.stdout == machine.run("--device", "cuda").stdout


def test_a_named_card_that_computes_wrongly_is_refused(machine):
    said = machine.trit.refuses(*machine.command("--device", "cuda"), env={"TRIT_EMULATOR_FAULT": "wrong_mma"})
    assert "Emulated sm_90: it computes wrongly" in said and "use --device cpu" in said


@pytest.mark.release
@needs_lavapipe
def test_vulkan_is_asked_unless_a_cuda_card_wins_clearly(machine):
    machine.add_vulkan_card()
    said = machine.run(TRIT_TEST_FAULT="crash").stderr
    assert "on Emulated sm_90 (cuda:0)" in said and "(vulkan:0): it crashed (Aborted)" in said
    machine.slow_the_cpu()
    said = machine.run(TRIT_TEST_FAULT="crash").stderr
    assert "auto chose Emulated sm_90 (cuda:0)" in said and "vulkan" not in said


@pytest.mark.release
@needs_lavapipe
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        pytest.param("hang", "has not answered for 120 s); restart the program", marks=pytest.mark.slow),
        ("idle", "it computes wrongly"),
    ],
)
def test_a_vulkan_card_that_fails_gives_no_token(machine, fault, words):
    machine.add_vulkan_card()
    assert words in machine.trit.refuses(*machine.command("--device", "vulkan"), env={"TRIT_TEST_FAULT": fault})
