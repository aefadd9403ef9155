"""Published Bonsai files, from the real hub into the user's cache. Run by `make test-published`."""

import hashlib
import json
import os
import re

import numpy as np
import pytest
from conftest import ROOT
from vision_fixture import png

pytestmark = pytest.mark.published

CATALOG = {model["name"]: model for model in json.loads((ROOT / "src/hub/catalog.json").read_text())["models"]}
# A file that is missing or different is a failure, not a reason to skip.
OUT_OF_REACH = re.compile(r"cannot reach|HTTP (401|403|429|5\d\d)|HF_HUB_OFFLINE")
ANSWERS = {
    "What is the capital of France? Answer in one word.": "paris",
    "What is 12 + 30? Answer with the number only.": "42",
}
COLOURS = {"red": (220, 0, 0), "green": (0, 170, 0), "blue": (0, 0, 220)}


def pull(trit, name, packing=None):
    """Fetches a file of the catalog, by default the model's first, and checks its digest."""
    trit.env = dict(os.environ)
    wanted = f"{name}:{packing}" if packing else name
    pulled = trit("pull", wanted, status=None, timeout=None)
    error = pulled.stderr.rstrip().rpartition("\n")[2]
    if pulled.returncode == 1 and OUT_OF_REACH.search(error):
        pytest.skip(f"{wanted} was NOT tested. {error}")
    assert pulled.returncode == 0, pulled.stderr

    listed = next(file for file in CATALOG[name]["files"] if packing in (None, file["packing"]))
    with open(pulled.stdout.removesuffix("\n"), "rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == listed["sha256"]


def ask(trit, name, question, *options):
    return trit("run", name, question, *options, "--temp", 0, "--think", "off", "-n", 64).stdout.lower()


@pytest.mark.parametrize("name", ["bonsai-1.7b", "bonsai2-2b"])
def test_digest_and_answers(trit, name):
    pull(trit, name)
    for question, answer in ANSWERS.items():
        assert answer in ask(trit, name, question)


def test_picture(trit, tmp_path):
    """A circle beside a square, in two colourings, so that no guess can pass."""
    pull(trit, "bonsai2-2b")
    pull(trit, "bonsai2-2b", "mmproj")
    y, x = np.mgrid[:300, :500]
    for circle, square in ("red", "blue"), ("green", "red"):
        pixels = np.full((300, 500, 3), 255, np.uint8)
        pixels[(x - 130) ** 2 + (y - 150) ** 2 < 90**2] = COLOURS[circle]
        pixels[70:230, 290:450] = COLOURS[square]
        path = tmp_path / "shapes.png"
        path.write_bytes(png(pixels))
        for shape, colour in ("circle", circle), ("square", square):
            answer = ask(trit, "bonsai2-2b", f"What colour is the {shape}? Answer in one word.", "--image", path)
            assert [name for name in COLOURS if name in answer] == [colour], answer
