"""The cache folder, when model files, processes and the disk change under it."""

import os
import shutil
import signal
import stat
import subprocess

import fixtures
import pytest
import variants
from clients import write_thinker

PROMPT = [7] * 200


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("hybrid") / "hybrid.gguf", "qwen35")


def complete(server, prompt=PROMPT, **fields):
    return server.post("/completion", {"prompt": prompt, "n_predict": 2, "n_probs": 3, "temperature": 0} | fields)


def reused(server, prompt=PROMPT, **fields):
    return complete(server, prompt, **fields).json["tokens_cached"]


def answer(server, prompt=PROMPT):
    return complete(server, prompt).json["completion_probabilities"]


def prompts(folder):
    return list(folder.glob("*.p*"))


def write_dense(path, seed):
    """Models of one shape, whose weights depend on the seed."""
    fixtures.Model(seed, variants.SPECS["dense"]).write_gguf(path, variants.SPECS["dense"].types[0])
    return path


def test_a_model_that_is_rewritten_in_place_is_never_mixed(serve, tmp_path):
    model, folder = write_dense(tmp_path / "m.gguf", "old"), tmp_path / "cache"
    os.utime(model, (1e9, 1e9))
    server = serve(model, "--cache-dir", folder)
    shutil.copyfile(write_dense(tmp_path / "new.gguf", "new"), model)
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
    assert " 99 reused" in trit(*words, "-n", 1).stderr


@pytest.mark.parametrize(("files", "mode"), [((), 0o700), (("notes.txt",), 0o755)])
def test_only_a_folder_of_its_own_is_made_private(trit, hybrid, tmp_path, files, mode):
    tmp_path.chmod(0o755)
    for name in files:
        (tmp_path / name).touch()
    trit("run", hybrid, "--raw", "a" * 70, "-n", 1, "--cache-dir", tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == mode
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("*-*")} == {0o600}
