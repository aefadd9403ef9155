#!/usr/bin/env python3
"""The cases that run the fixtures to position 1,300, past two spans of attention, with each RoPE scaling.

long_context.py FIXTURES OUT.npy    remake their references; needs torch and transformers
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from fixtures import reference

POSITIONS = [511, 512, 700, 1024, 1299]
ORIGINAL = {"factor": 8.0, "original_max_position_embeddings": 256}
# case: (fixture, what replaces its rope_scaling)
CASES: dict[str, tuple[str, dict[str, object] | None]] = {
    "yarn": ("dense-1bit", None),
    "hybrid": ("hybrid-1bit", None),
    "tuned-yarn": ("llama", {"rope_type": "yarn", "beta_fast": 8, "beta_slow": 2, "attention_factor": 1.1, **ORIGINAL}),
    "linear": ("llama", {"rope_type": "linear", "factor": 2.0}),
    "llama3": ("llama", {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}),
}


def tokens() -> list[int]:
    return [int(token) for token in np.random.RandomState(0).randint(290, size=POSITIONS[-1] + 1)]


def checkpoint(case: str, fixtures: Path, folder: Path) -> Path:
    """Fills `folder` with links to the case's fixture, and its own config.json."""
    name, scaling = CASES[case]
    for file in (fixtures / f"{name}-hf").resolve().iterdir():
        if file.name == "config.json" and scaling:
            (folder / file.name).write_text(json.dumps(json.loads(file.read_text()) | {"rope_scaling": scaling}))
        else:
            (folder / file.name).symlink_to(file)
    return folder


def main(fixtures: Path, out: Path) -> None:
    rows = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(reference(checkpoint(case, fixtures, Path(folder)), tokens())[POSITIONS])
    np.save(out, np.stack(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
