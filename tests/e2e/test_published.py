"""Published Bonsai files, from the real hub into the user's cache. Run by `make test-published`."""

import hashlib
import json
import os
import re

import pytest
from conftest import ROOT

pytestmark = pytest.mark.published

CATALOG = {model["name"]: model for model in json.loads((ROOT / "src/hub/catalog.json").read_text())["models"]}
# A file that is missing or different is a failure, not a reason to skip.
OUT_OF_REACH = re.compile(r"cannot reach|HTTP (401|403|429|5\d\d)|HF_HUB_OFFLINE")
ANSWERS = {
    "What is the capital of France? Answer in one word.": "paris",
    "What is 12 + 30? Answer with the number only.": "42",
}


@pytest.mark.parametrize("name", ["bonsai-1.7b", "bonsai2-2b"])
def test_digest_and_answers(trit, name):
    trit.env = dict(os.environ)
    pulled = trit("pull", name, status=None, timeout=None)
    error = pulled.stderr.rstrip().rpartition("\n")[2]
    if pulled.returncode == 1 and OUT_OF_REACH.search(error):
        pytest.skip(f"{name} was NOT tested. {error}")
    assert pulled.returncode == 0, pulled.stderr

    with open(pulled.stdout.removesuffix("\n"), "rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == CATALOG[name]["files"][0]["sha256"]
    for question, answer in ANSWERS.items():
        assert answer in trit("run", name, question, "--temp", 0, "--think", "off", "-n", 64).stdout.lower()
