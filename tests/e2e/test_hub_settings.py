"""A download obeys huggingface_hub's settings, and shares its cache safely."""

import os
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import test_hub
from fake_hub import answer
from test_hub import SHA256, SMALL, WEIGHTS, contents, downloaded, finished, partial, pull, stall_at

cache, hub, start = test_hub.cache, test_hub.hub, test_hub.start


def tokens(hub):
    return [seen.headers.get("Authorization") for seen in hub.seen if not seen.at_store]


def test_a_stale_token_is_tried_once(trit, hub):
    hub.faults["revision"] = [answer(401)]
    done = trit("pull", "o/n", env={"HF_TOKEN": "hf_stale"})
    assert "refused the access token" in done.stderr and downloaded(trit)
    assert tokens(hub)[0] == "Bearer hf_stale" and set(tokens(hub)[1:]) == {None}
    assert "check HF_TOKEN" in trit.refuses("pull", "o/private", env={"HF_TOKEN": "hf_stale"})


def test_the_tokens_older_name(trit, hub):
    pull(trit, env={"HUGGING_FACE_HUB_TOKEN": "hf_old"})
    assert set(tokens(hub)) == {"Bearer hf_old"}


@pytest.mark.parametrize("token", [None, "hf_variable"])
def test_no_implicit_token(trit, hub, tmp_path, token):
    (tmp_path / "token").write_text("hf_stored")
    env = {"HF_HOME": tmp_path, "HF_TOKEN": token, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "True"}
    pull(trit, env=env)
    assert "HF_HUB_DISABLE_IMPLICIT_TOKEN" in trit.refuses("pull", "o/private", env=env)
    assert set(tokens(hub)) == {None}


def test_transformers_offline(trit, hub):
    assert "unset TRANSFORMERS_OFFLINE" in trit.refuses("pull", "o/n", env={"TRANSFORMERS_OFFLINE": 1})
    assert hub.seen == []
    pull(trit, env={"TRANSFORMERS_OFFLINE": 1, "HF_HUB_OFFLINE": 0})


def test_variables_in_the_caches_path(trit, hub, tmp_path):
    env = trit.env | {"HF_HUB_CACHE": "$DISK/${WHO}s/$UNSET/a$", "DISK": str(tmp_path), "WHO": "me"}
    ask = [sys.executable, "-c", "from huggingface_hub import constants; print(constants.HF_HUB_CACHE)"]
    theirs = subprocess.run(ask, env=env, check=True, capture_output=True, text=True).stdout.strip()
    assert str(pull(trit, env=env).parents[3]) == theirs == f"{tmp_path}/mes/$UNSET/a$"


def test_a_mirror_is_asked_for_the_next_page(trit, hub):
    """The store's port stands for the hub behind the mirror."""
    hub.page_size = 1

    def first_page(h, data):
        h.reply(200, b"[]", {"Link": f'<{hub.store_url}{urlsplit(h.path).path}?cursor=1>; rel="next"'})

    hub.faults["tree"] = [first_page]
    assert pull(trit).read_bytes() == WEIGHTS
    assert [seen.at_store for seen in hub.requests("tree")] == [False] * 3


def test_no_symlinks(trit, hub, cache):
    plain = {"HF_HUB_DISABLE_SYMLINKS": 1}
    path = pull(trit, env=plain)
    assert not path.is_symlink() and path.read_bytes() == WEIGHTS and not list(cache.glob("*/blobs/*"))
    assert pull(trit, env={"HF_HUB_OFFLINE": 1}) == path
    trit("rm", "o/n")

    linked = pull(trit)
    hub.publish("o/n", {"m-Q8_0.gguf": WEIGHTS})
    copied = pull(trit, "o/n:Q8_0", env=plain)
    assert not copied.is_symlink() and copied.read_bytes() == linked.read_bytes() == WEIGHTS


def test_the_cache_is_tagged_for_backups(trit, hub, cache):
    pull(trit)
    assert (cache / "CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d172789f06886806bc55")


def test_rm_frees_a_shared_blob_with_its_last_link(trit, hub, cache):
    from huggingface_hub.utils import _shared_blobs as shared

    hub.publish("o/twin", {"m-Q1_0.gguf": WEIGHTS})
    paths, xet = [pull(trit), pull(trit, "o/twin")], "ab" * 32
    for path in paths:
        blob = str(path.parents[2] / "blobs" / SHA256)
        shared.publish_blob_to_shared_store(blob_path=blob, xet_hash=xet, cache_dir=cache, expected_size=len(WEIGHTS))
    stored = shared.shared_blob_path(cache, xet)
    assert {path.resolve() for path in paths} == {stored.resolve()}
    trit("rm", "o/n")
    assert paths[1].read_bytes() == WEIGHTS
    trit("rm", "o/twin")
    assert not stored.exists()


def test_names_ignore_case(trit, hub, cache):
    path = pull(trit)
    hub.seen.clear()
    assert pull(trit, "O/N") == path
    (cache / "models--O--N" / "blobs").mkdir(parents=True)
    assert pull(trit, "O/N") == path and hub.seen == [] and len(downloaded(trit)) == 1
    trit("rm", "O/N")
    assert not path.exists()


def test_a_catalog_model_under_another_spelling(trit, hub, cache):
    folder = cache / "models--prism-ml--Bonsai-1.7B-GGUF"
    file = folder / "snapshots" / test_hub.BONSAI_COMMIT / test_hub.BONSAI_FILE
    file.parent.mkdir(parents=True)
    with open(file, "wb") as sparse:
        sparse.truncate(test_hub.BONSAI_SIZE)
    assert pull(trit, "bonsai-1.7b").parents[2] == folder and hub.seen == []
    assert list(downloaded(trit)) == ["bonsai-1.7b"]


def test_a_rotations_manifest_comes_along(trit, hub):
    files = SMALL | {"model.safetensors": WEIGHTS, "hadamard_packing.json": b"{}"}
    hub.publish("o/rotated", files)
    assert contents(pull(trit, "o/rotated")) == files


def test_deleted_locks_let_in_no_second_writer(hub, cache, start):
    first = stall_at(hub, cache, start, 100_000)
    shutil.rmtree(cache / ".locks")
    second = start("pull", "o/n")
    assert "waiting for another process" in second.stderr.readline()
    hub.resume.set()
    assert (first.wait(120), second.wait(120)) == (0, 0)
    assert (cache / "models--o--n" / "blobs" / SHA256).read_bytes() == WEIGHTS and hub.ranges() == [None]


@pytest.mark.parametrize("harm", ["append", "overwrite", "replace"])
def test_the_file_itself_is_checked(hub, cache, start, harm):
    process = stall_at(hub, cache, start, 100_000)
    if harm == "replace":
        os.remove(partial(cache))
    with open(partial(cache), "r+b" if harm == "overwrite" else "ab") as file:
        file.write(b"another program's")
    hub.resume.set()
    assert process.wait(120) == 1 and finished(cache) == []
