"""The cache folder, when model files, processes and the disk change under it."""

import base64
import os
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import fixtures
import numpy as np
import pytest
import variants
from clients import write_thinker
from served import WAITING, until

PROMPT = [7] * 200


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("hybrid") / "hybrid.gguf", "qwen35")


def complete(server, prompt=PROMPT, **fields):
    return server.post("/completion", {"prompt": prompt, "n_predict": 2, "n_probs": 3, "temperature": 0} | fields)


def reused(server, prompt=PROMPT, **fields):
    return complete(server, prompt, **fields).json["tokens_cached"]


def answer(server, prompt=PROMPT, **fields):
    return complete(server, prompt, **fields).json["completion_probabilities"]


def prompts(folder):
    return list(folder.glob("*.p*"))


def write_dense(path, seed):
    """Models of one shape, whose weights depend on the seed."""
    fixtures.Model(seed, variants.SPECS["dense"]).write_gguf(path, variants.SPECS["dense"].types[0])
    return path


@pytest.mark.parametrize("keeps_date", [False, True])
def test_a_model_that_is_rewritten_in_place_is_never_mixed(serve, tmp_path, keeps_date):
    model, folder = write_dense(tmp_path / "m.gguf", "old"), tmp_path / "cache"
    os.utime(model, (1e9, 1e9))
    server = serve(model, "--cache-dir", folder)
    shutil.copyfile(write_dense(tmp_path / "new.gguf", "new"), model)
    if keeps_date:
        os.utime(model, (1e9, 1e9))
    assert answer(server) == answer(serve(tmp_path / "new.gguf"))
    server.stop()
    old = write_dense(tmp_path / "old.gguf", "old")
    assert answer(serve(old, "--cache-dir", folder)) == answer(serve(old))


def test_a_model_that_is_replaced_keeps_its_own_files(serve, tmp_path):
    model, folder = write_dense(tmp_path / "m.gguf", "old"), tmp_path / "cache"
    old = answer(serve(model))
    server = serve(model, "--cache-dir", folder)
    write_dense(tmp_path / "new.gguf", "new").rename(model)
    assert answer(server) == old
    server.stop()
    assert answer(serve(model, "--cache-dir", folder)) == answer(serve(model)) != old
    assert reused(serve(write_dense(tmp_path / "old.gguf", "old"), "--cache-dir", folder)) == len(PROMPT) - 1


def test_renaming_a_model_or_changing_its_mode_does_no_harm(serve, tmp_path):
    model = write_dense(tmp_path / "m.gguf", "old")
    server = serve(model)
    before = answer(server)
    model.chmod(0o400)
    model.rename(tmp_path / "moved.gguf")
    assert answer(server) == before


def test_a_model_that_is_replaced_while_a_request_waits_for_it(serve, tmp_path):
    root, folder = tmp_path / "root", tmp_path / "cache"
    root.mkdir()
    busy, model = write_thinker(root / "a.gguf", "qwen3"), write_dense(root / "b.gguf", "old")
    old = answer(serve(model))
    server = serve(busy, "--models-root", root, "--models-max", 1, "--cache-dir", folder)
    with ThreadPoolExecutor() as pool:
        with server.stalled():
            waiting = pool.submit(answer, server, model="b")
            server.wait_for_metric(WAITING, 1)
            write_dense(tmp_path / "new.gguf", "new").rename(model)
        new = answer(serve(model))
        assert waiting.result() in (old, new) and old != new
    server.stop()
    assert prompts(folder) and answer(serve(model, "--cache-dir", folder)) == new
    assert answer(serve(write_dense(tmp_path / "old.gguf", "old"), "--cache-dir", folder)) == old


@pytest.mark.parametrize("loaded", [False, True])
def test_a_tower_that_is_replaced_while_a_request_waits(serve, fixtures, tmp_path, loaded):
    vision, tower, folder = fixtures / "vision", tmp_path / "tower.gguf", tmp_path / "cache"
    towers = [vision / "mmproj-F16.gguf", tmp_path / "other.gguf"]
    halves = np.fromfile(towers[0], np.uint16)
    halves[len(halves) // 2 :] ^= 0x8000  # the signs of its later weights
    halves.tofile(towers[1])

    def start(tower, *flags):
        return serve(vision / "model-PQ2_0.gguf", "--mmproj", tower, "--image-min-tokens", 1, "-np", 1, *flags)

    def look(server, name="first"):
        image = base64.b64encode((vision / f"{name}.png").read_bytes()).decode()
        reply = complete(server, {"prompt_string": "<__media__>" + "a" * 100, "multimodal_data": [image]})
        return reply.json.get("completion_probabilities") or reply.json["error"]["message"]

    old, new = (look(start(path)) for path in towers)
    server = start(shutil.copy(towers[0], tower), "--cache-dir", folder)
    if loaded:
        look(server, "second")
    with ThreadPoolExecutor() as pool, server.stalled() as stream:
        waiting = pool.submit(look, server)
        until(lambda: waiting.done() or server.metrics()[WAITING])
        os.rename(shutil.copy(towers[1], tmp_path / "next.gguf"), tower)
        stream.close()
        assert waiting.result() in (old, new) or "has changed" in waiting.result()
    server.stop()
    assert [look(start(path, "--cache-dir", folder)) for path in (tower, towers[0])] == [new, old] and old != new


def test_eviction_reaches_what_other_processes_wrote(trit, serve, hybrid, tmp_path):
    folder, text = tmp_path / "cache", "secret " * 30
    server = serve(hybrid, "--cache-dir", folder)
    for flags in ((), ("-ctk", "q8_0")):
        trit("run", hybrid, "--raw", "-p", text, "-n", 2, "--cache-dir", folder, *flags)
    assert len({path.name[:16] for path in prompts(folder)}) == 2
    assert server.ask("/cache/evict", prompt=text)["tokens_freed"] > 64
    assert not prompts(folder)


def test_a_long_message_leaves_nothing_behind(serve, hybrid, tmp_path):
    server = serve(hybrid, "--cache-dir", tmp_path, "-c", 8192)
    messages = [{"role": "user", "content": "q" * 4300}]
    server.ask("/v1/chat/completions", messages=messages, max_tokens=3)
    server.wait_for_metric("trit:cache_unsaved", 0)
    assert len(list(tmp_path.glob("*.prompt"))) >= 2
    assert server.ask("/cache/evict", messages=messages)["tokens_freed"] > 4300
    assert server.metrics()["trit:cache_tokens"] == 0 and not prompts(tmp_path)


def test_salts_share_nothing_on_the_disk(serve, hybrid, tmp_path):
    server = serve(hybrid, "--cache-dir", tmp_path)
    assert [reused(server, cache_salt="a"), reused(server)] == [0, 0]
    server.stop()
    server = serve(hybrid, "--cache-dir", tmp_path)
    assert server.ask("/cache/evict", prompt=PROMPT, cache_salt="b") == {"tokens_freed": 0}
    assert server.ask("/cache/evict", prompt=PROMPT)["tokens_freed"] >= len(PROMPT)
    assert [reused(server, cache_salt=salt) for salt in "ba"] == [0, len(PROMPT) - 1]


def test_a_hang_up_saves_into_a_folder_that_was_deleted(serve, hybrid, tmp_path):
    folder = tmp_path / "cache"
    server = serve(hybrid, "--cache-dir", folder)
    complete(server)
    shutil.rmtree(folder)
    server.process.send_signal(signal.SIGHUP)
    server.wait()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert reused(serve(hybrid, "--cache-dir", folder)) == len(PROMPT) - 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_run_that_is_stopped_saves_its_prompt(trit, hybrid, tmp_path, stop):
    words = ["run", hybrid, "--raw", "a" * 100, "-l", "65+100", "--cache-dir", tmp_path]
    with subprocess.Popen(
        [trit.path, *map(str, words)], env=trit.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as run:
        assert run.stdout.read(1)
        run.send_signal(stop)
        run.communicate(timeout=60)
    assert run.returncode == -stop
    assert " 100 reused" in trit(*words, "-n", 1).stderr


@pytest.mark.parametrize(("files", "mode"), [((), 0o700), (("notes.txt",), 0o755)])
def test_only_a_folder_of_its_own_is_made_private(trit, hybrid, tmp_path, files, mode):
    tmp_path.chmod(0o755)
    for name in files:
        (tmp_path / name).touch()
    trit("run", hybrid, "--raw", "a" * 70, "-n", 1, "--cache-dir", tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == mode
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("*-*")} == {0o600}
