"""Runs of bench/day.py, for its counts. Nothing here is timed."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))

import day
from scaling_rig import Rig


def figures_of(trit, folder, turns):
    figures = day.measure(Rig(Path(trit.path), folder), day.tiny_model(folder), turns, threads=1)
    return {what: value for what, value, _ in figures}


@pytest.mark.release
def test_a_short_day_computes_little_more_than_it_must(trit, tmp_path):
    figures = figures_of(trit, tmp_path, 45)
    once = 2000  # The cache has to learn where subagents and titles part from the main prompt.
    computed = figures["computed while a request waited"] + figures["computed ahead"]
    assert 0 <= computed - figures["prompt tokens, at the least"] <= 0.05 * computed + once
    assert figures["computed ahead"] > 1000


@pytest.mark.slow
@pytest.mark.release
def test_a_whole_day_meets_its_targets(trit, tmp_path):
    figures = figures_of(trit, tmp_path, 500)
    assert figures["computed, over the least"] <= 1.05 and figures["bytes written, over those of the KV"] <= 4
