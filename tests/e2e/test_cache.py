"""The prompt cache and speculation, through `trit bench` and `trit run`."""

import json
import re
import tarfile

import pytest
from conftest import DATA

WORKLOADS = json.loads((DATA / "cache-workloads.json").read_text())["workloads"]
DENSE, HYBRID = "dense-1bit-Q1_0.gguf", "rotated-v2-PQ2_0.gguf"


@pytest.mark.release
@pytest.mark.parametrize("file", [DENSE, HYBRID])
def test_the_workloads_reuse_what_the_simulation_did(trit, fixtures, file):
    *results, eviction = json.loads(trit("bench", fixtures / file, "--cache", "-o", "json").stdout)
    for ours, theirs in zip(results, WORKLOADS, strict=True):
        assert (ours["workload"], ours["prompt_tokens"]) == (theirs["name"], theirs["prompt_tokens"])
        assert ours["reused_queued"] == theirs["unbounded"]["reused_tokens"]
        if file == HYBRID:
            assert ours["reused"] == theirs["recurrent_reused_tokens"]["prompt_end_and_branch"]
            continue
        assert ours["reused"] == theirs["unbounded"]["reused_tokens"]
        assert ours["budget_tokens"] == theirs["bounded"]["budget_tokens"]
        assert ours["reused_bounded"] == theirs["bounded"]["fcfs_reused_tokens"]
        assert ours["reused_bounded_queued"] == theirs["bounded"]["sorted_reused_tokens"]
    assert (eviction["freed_tokens"], eviction["sibling_reused"]) == (8, 24)


def test_streams_are_timed_together(trit, fixtures):
    (result,) = json.loads(trit("bench", fixtures / HYBRID, "-p", 0, "-n", 5, "-np", 3, "-r", 1, "-o", "json").stdout)
    assert (result["n_parallel"], result["n_evaluated"]) == (3, 15)


def test_the_sweep_compares_speculation_off_and_on(trit, fixtures, tmp_path):
    words = ["bench", fixtures / "mtp-F16.gguf", "--spec", "mtp", "--draft-min", 2, "-p", "20,70", "-n", 6]
    results = json.loads(trit(*words, "-o", "json").stdout)
    assert [(r["speculation"], r["n_prompt"]) for r in results] == [("mtp", 20), ("mtp", 70)]
    for r in results:
        assert r["on"]["output_sha256"] == r["off"]["output_sha256"]
        assert r["on"]["draft_n"] > r["off"]["draft_n"] == 0 and r["rounds"]["verify_ms"] > 0
    assert results[0]["on"]["output_sha256"] != results[1]["on"]["output_sha256"]
    assert trit(*words).stdout.count(results[1]["on"]["output_sha256"][:12]) == 2
    (tmp_path / "short").write_text("a few words")
    assert "too few" in trit("bench", fixtures / DENSE, "-f", tmp_path / "short", "-p", 99, "--spec", status=1).stderr


@pytest.mark.parametrize("sampling", [["--temp", 0], ["--temp", 0.7, "--seed", 3, "--repeat-penalty", 1.1]])
@pytest.mark.parametrize("file", [DENSE, HYBRID])
def test_the_text_is_the_same_with_drafts_and_from_the_disk(trit, fixtures, tmp_path, file, sampling):
    biases = [word for token in (65, 66, 67) for word in ("-l", f"{token}+20")]
    words = ["run", fixtures / file, "--raw", "abcabd" * 12, "-n", 30, *biases, *sampling]
    plain = trit(*words, "--spec", "off")
    assert "drafts" not in plain.stderr
    for reused in (0, 71 if file == DENSE else 72):
        done = trit(*words, "--draft-min", 4, "--cache-dir", tmp_path / "new" / "folder")
        accepted, drafted = map(int, re.search(r"(\d+) of (\d+) drafts accepted", done.stderr).groups())
        assert done.stdout == plain.stdout and 0 < accepted <= drafted and f" {reused} reused" in done.stderr
    assert (tmp_path / "new" / "folder").stat().st_mode & 0o777 == 0o700


def test_a_folder_that_cannot_be_used_is_refused(trit, fixtures, tmp_path):
    (tmp_path / "file").touch()
    error = trit.refuses("run", fixtures / DENSE, "hi", "--cache-dir", tmp_path / "file")
    assert "cannot be the cache folder: Not a directory" in error


def test_a_folder_of_version_1_is_still_read(trit, fixtures, tmp_path):
    """The sample is the folder that this very command left, on the scalar kernels."""
    with tarfile.open(DATA / "cache-v1.tar.xz") as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    words = ["run", fixtures / DENSE, "--raw", "a" * 70, "-n", 1, "--temp", 0, "-ctv", "q4_0", "--device", "cpu"]
    done = trit(*words, "--cache-dir", tmp_path, env={"TRIT_ISA": "scalar"})
    assert " 69 reused" in done.stderr
    assert done.stdout == trit(*words, env={"TRIT_ISA": "scalar"}).stdout
