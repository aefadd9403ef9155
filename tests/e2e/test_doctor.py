"""trit doctor and its bundle, on the CPU, the CUDA emulator and lavapipe."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from conftest import DATA, ROOT
from test_cuda import emulated, pytestmark  # noqa: F401
from test_gpu import LAVAPIPE, needs_lavapipe


def stages(path):
    return {stage["title"]: stage for stage in json.loads(path.read_text())["stages"]}


def table(stage, name):
    return [row for row in stage["rows"] if row.get("table") == name]


@pytest.fixture
def doctor(emulated, tmp_path):  # noqa: F811
    """doctor(*args, fault=...) gives the Markdown and the stages of a quick report on the emulator."""

    def run(*args, status, fault):
        env = {"VK_ICD_FILENAMES": "/dev/null", "TRIT_EMULATOR_FAULT": fault}
        done = emulated("doctor", "--quick", "--out", tmp_path / "report.json", *args, status=status, env=env)
        return done.stdout, stages(tmp_path / "report.json")

    return run


@pytest.mark.release
@needs_lavapipe
def test_the_unpacked_bundle_checks_every_device(emulated, fixtures, tmp_path):  # noqa: F811
    archive, folder = tmp_path / "bundle.tar.gz", tmp_path / "a folder"
    subprocess.run([ROOT / "scripts" / "doctor-bundle.sh", emulated.path, fixtures, archive], check=True)
    with tarfile.open(archive) as packed:
        assert sum(member.size for member in packed) < 64 << 20
        packed.extractall(folder)
    emulated.path = str(folder / "trit-doctor" / "doctor.sh")
    env = {"VK_ICD_FILENAMES": LAVAPIPE, "GALLIVM_PERF": "nopt"}
    env["MESA_SHADER_CACHE_DIR"] = ROOT / "build" / "shader-cache"
    printed = emulated("--quick", env=env, cwd=tmp_path).stdout

    report = stages(tmp_path / "trit-doctor.json")
    assert printed.endswith("Every check passed.\n") and "CUDA emulator:" not in printed
    assert [row["device"] for row in table(report["Devices"], "devices")] == ["cpu", "cuda:0", "vulkan:0"]
    for device in ("cpu", "cuda:0", "vulkan:0"):
        assert f"## {device}: kernels" in printed and len(table(report[f"{device}: kernels"], "kernels")) >= 4
        errors = [row["error"] for row in table(report[f"{device}: models"], "models")[1:]]
        assert len(errors) >= 6 and all(0 < error < 0.06 for error in errors)
        passes = table(report[f"{device}: speed of PQ2_0"], "passes")
        assert {row["pass"] for row in passes} == {"decode", "prefill", "check drafts"}
        assert table(report[f"{device}: limits"], "products") and table(report[f"{device}: limits"], "transfers")
    assert table(report["cuda:0: split of PQ2_0"], "passes")
    titles = list(report)
    assert titles.index("cuda:0: split of PQ2_0") < titles.index("auto: choice") < titles.index("vulkan:0: kernels")
    assert "auto chose the CPU, which should" in printed and "on Emulated sm_90 (cuda:0)" in printed

    bundled = {path.name for path in (folder / "trit-doctor" / "lib").iterdir()}
    needed = subprocess.check_output(["ldd", folder / "trit-doctor" / "trit"], text=True)
    assert all(name in bundled for name in needed.split() if name.startswith(("libcurl", "libjansson", "libevent")))


@pytest.mark.slow
def test_wrong_kernels_fail_the_report(doctor):
    printed, report = doctor("--device", "cuda", status=1, fault="wrong_mma")
    assert "FAILED: chosen: the check of" in printed and "Every check passed" not in printed
    assert "cpu: kernels" not in report and "auto: choice" not in report


@pytest.mark.release
def test_a_crash_costs_only_its_stage_and_no_path_names_the_user(doctor, trit):
    home = Path(trit.env["HOME"])
    (home / "empty").mkdir(parents=True)
    printed, report = doctor("--device", "cpu", "--fixtures", home / "empty", status=1, fault="crash_at_start")
    assert "~/empty: it holds no fixture" in printed and str(home) not in printed + json.dumps(report)
    assert "cuda: its driver could not be asked: it crashed (Segmentation fault)" in printed
    assert [title for title, stage in report.items() if "failure" in stage] == ["Devices", "cpu: models"]
    assert all(row["result"] == "ok" for row in table(report["cpu: kernels"], "kernels"))


@pytest.mark.release
def test_a_missing_back_end_is_explained_and_wrong_logits_fail(doctor, fixtures, tmp_path):
    shutil.copy(fixtures / "dense-1bit-Q1_0.gguf", tmp_path / "one.gguf")
    shutil.copy(fixtures / "dense-1bit.tokens", tmp_path / "one.tokens")
    shutil.copy(DATA / "fixtures" / "llama.logits", tmp_path / "one.logits")
    printed, report = doctor("--device", "cpu", "--fixtures", tmp_path, status=1, fault="old_driver")
    assert "trit needs 13.0; update it" in printed and "no driver was found; install" in printed
    assert "failure" not in report["Devices"]
    assert [row["result"][:6] for row in table(report["cpu: models"], "models")] == ["ok", "FAILED"]


def test_bad_options_are_refused_before_any_work(trit, tmp_path):
    mine = tmp_path / "notes.txt"
    mine.write_text("mine")
    assert "--force" in trit.refuses("doctor", "--out", mine) and mine.read_text() == "mine"
    assert "missing" in trit.refuses("doctor", "--out", tmp_path / "missing" / "report.json")
    assert "not a folder" in trit.refuses("doctor", "--fixtures", mine, status=2)
    assert "name a file" in trit.refuses("doctor", "--out", "-", status=2)
    assert "unknown" in trit.refuses("doctor", "--device", "metal", status=2)
