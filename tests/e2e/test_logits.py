"""`trit logits`: the fixtures against transformers, and how the file is written."""

import contextlib
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA
from fixtures import SPECS


@pytest.fixture
def logits(trit, fixtures, tmp_path):
    def compute(name, packing, *flags, **kwargs):
        model = fixtures / (f"{name}-{packing}" + ("" if packing in ("mlx", "hf") else ".gguf"))
        tokens = (fixtures / f"{name}.tokens").read_text()
        trit("logits", model, "--tokens", tokens, "--out", tmp_path / "logits", *flags, **kwargs)
        return (tmp_path / "logits").read_bytes()

    return compute


@pytest.fixture
def command(fixtures):
    return ["logits", fixtures / "dense-1bit-Q1_0.gguf", "--tokens", ",".join(map(str, range(20)))]


def error(name, data):
    ours, theirs = np.frombuffer(data, "<f4"), np.fromfile(DATA / "fixtures" / f"{name}.logits", "<f4")
    assert ours.shape == theirs.shape
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.release
@pytest.mark.parametrize("name", SPECS)
def test_every_packing_is_within_its_bound(logits, name):
    results = {packing: logits(name, packing) for packing in SPECS[name].files}
    assert all(error(name, data) < 0.06 for data in results.values())
    assert len({data for packing, data in results.items() if packing != "mlx"}) == 1


@pytest.mark.release
@pytest.mark.parametrize("name", ["qwen2", "hybrid-1bit"])
def test_no_quantize_keeps_full_precision(logits, name):
    assert error(name, logits(name, "hf", "--no-quantize")) < 0.005 < error(name, logits(name, "hf")) < 0.06


@pytest.mark.parametrize(("name", "packing"), [("dense-ternary", "PTQ1_0"), ("hybrid-1bit", "Q1_0")])
def test_threads_and_batch_size_change_no_bit(logits, name, packing):
    assert len({logits(name, packing, "-t", t, "-b", b) for t, b in [(1, 1), (3, 7), (2, 512)]}) == 1


def test_the_choice_of_kernels_and_threads_is_honoured_and_told(trit, command):
    told = trit(*command, "--out", os.devnull, "-t", 3, env={"TRIT_ISA": "scalar"}).stderr
    assert "scalar kernels, 3 threads" in told
    assert "mmx" in trit.refuses(*command, "--out", os.devnull, env={"TRIT_ISA": "mmx"})


def test_threads_beyond_the_cpus_are_not_started(trit, command):
    one = {min(os.sched_getaffinity(0))}
    told = trit(*command, "--out", os.devnull, "-t", 4, preexec_fn=lambda: os.sched_setaffinity(0, one)).stderr
    assert "of the 4 threads, only 1 can run" in told


def test_a_pipe_or_a_link_gets_the_same_bytes(trit, command, tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    trit(*command, "--out", link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and real.stat().st_size == 20 * 293 * 4
    for name in ("-", "/dev/stdout"):
        assert trit(*command, "--out", name).stdout.encode(errors="surrogateescape") == real.read_bytes()


def test_a_full_disk_leaves_the_old_file_and_nothing_else(trit, command, tmp_path):
    out = tmp_path / "out"
    out.write_bytes(b"old")
    for limit in (1000, 20 * 293 * 4 - 1):  # met while writing, and at the last flush

        def limit_files(limit=limit):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

        assert f"{out}: cannot be written" in trit.refuses(*command, "--out", out, preexec_fn=limit_files)
        assert list(tmp_path.iterdir()) == [out] and out.read_bytes() == b"old"
    assert "No space left" in trit.refuses(*command, "--out", "/dev/full")


def has_written_in(process, folder):
    with contextlib.suppress(OSError):
        files = Path(f"/proc/{process.pid}/fd").iterdir()
        return any(file.readlink().parent == folder and file.stat().st_size for file in files)
    return False


def test_being_stopped_leaves_nothing(trit, fixtures, tmp_path):
    words = [trit.path, "logits", fixtures / "hybrid-1bit-Q1_0.gguf", "--out", tmp_path / "out", "-b", "1"]
    with subprocess.Popen([*words, "--tokens", ",".join(["1"] * 30000)], env=trit.env) as process:
        # The unfinished file may have no name, so it is found among those that the process has open.
        while process.poll() is None and not has_written_in(process, tmp_path):
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM and not list(tmp_path.iterdir())


def test_refusals_write_nothing(trit, command, tmp_path):
    out = tmp_path / "out"
    assert "293 is not in the vocabulary" in trit.refuses(*command, "--tokens", 293, "--out", out)
    assert "20 tokens do not fit in a context of 19" in trit.refuses(*command, "-c", 19, "--out", out)
    assert "No such file" in trit.refuses(*command, "--out", tmp_path / "missing" / "out")
    assert "Is a directory" in trit.refuses(*command, "--out", tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_model_is_not_overwritten(trit, fixtures, tmp_path):
    original, model = (fixtures / "dense-1bit-Q1_0.gguf").read_bytes(), tmp_path / "model.gguf"
    model.write_bytes(original)
    assert "this is the model" in trit.refuses("logits", model, "--tokens", 1, "--out", model)
    assert model.read_bytes() == original
