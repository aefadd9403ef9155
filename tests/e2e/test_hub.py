"""pull, list and rm, against a hub on loopback."""

import fcntl
import json
import os
import random
import resource
import signal
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
from fake_hub import FakeHub, answer, cut, digest, ignore_range

WEIGHTS = random.Random(1).randbytes(300_000)
SHA256 = digest("m.gguf", WEIGHTS)
HTML = b"<!DOCTYPE html><html><body>Please log in</body></html>"
SMALL = {"config.json": b"{}", "tokenizer.json": b'{"t": 1}', "tokenizer_config.json": b'{"c": 1}'}
SHARDS = {"model.safetensors-00001-of-00002.safetensors": b"one" * 999, "part 2.safetensors": b"two" * 999}
WEIGHT_MAP = {f"tensor{i}": shard for i, shard in enumerate([*SHARDS] * 2)}
INDEX = {"model.safetensors.index.json": json.dumps({"weight_map": WEIGHT_MAP}).encode()}
UNNEEDED = {"README.md": b"hello", "pytorch_model.bin": b"bin", "onnx/config.json": b"[]", "old.safetensors": b"x"}

BONSAI_REPO, BONSAI_FILE, BONSAI_SIZE = "prism-ml/Bonsai-1.7B-gguf", "Bonsai-1.7B-Q1_0.gguf", 248302272
BONSAI_COMMIT = "210a9e99f79cb184909d49595906526eb2b3dd9a"
BONSAI_SHA256 = "3d7c6c90dd98717a203adb22d5eacd2581850e40aa5327e144b97766cae5f7e3"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def hub(trit, cache):
    """Serves o/n, which has one GGUF file, and points `trit` at itself."""
    hub = FakeHub()
    hub.publish("o/n", {"m-Q1_0.gguf": WEIGHTS, "README.md": b"hello"})
    hub.point(trit, cache)
    yield hub
    hub.close()


@pytest.fixture
def start(trit):
    """Starts trit in the background."""
    started = []

    def run(*args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([trit.path, *args], env=trit.env, **pipes))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def pull(trit, model="o/n", **kwargs):
    return Path(trit("pull", model, **kwargs).stdout.removesuffix("\n"))


def downloaded(trit):
    return {model["name"]: model for model in json.loads(trit("list", "--json").stdout)["downloaded"]}


def partial(cache):
    return cache / "models--o--n" / "blobs" / f"{SHA256}.incomplete"


def leave_partial(cache, data):
    partial(cache).parent.mkdir(parents=True)
    partial(cache).write_bytes(data)


def finished(cache):
    """Everything under a name that promises a whole file."""
    paths = [*cache.glob("*/blobs/*"), *cache.glob("*/snapshots/*/*"), *cache.glob("*/refs/*")]
    return [path for path in paths if path.suffix != ".incomplete"]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stall_at(hub, cache, start, size):
    hub.faults["file"] = [hub.stall(size)]
    process = start("pull", "o/n")
    wait_until(lambda: partial(cache).exists() and partial(cache).stat().st_size == size)
    return process


def place_bonsai(cache, commit=None, sha256=BONSAI_SHA256):
    """A sparse stand-in, under the name that a checked download has."""
    folder = cache / f"models--{BONSAI_REPO.replace('/', '--')}"
    (folder / "blobs").mkdir(parents=True, exist_ok=True)
    with open(folder / "blobs" / sha256, "wb") as blob:
        blob.truncate(BONSAI_SIZE)
    link = folder / "snapshots" / (commit or BONSAI_COMMIT) / BONSAI_FILE
    if commit:
        link.parent.mkdir(parents=True)
        link.symlink_to(f"../../blobs/{sha256}")
    return link


# The cache


@pytest.mark.parametrize("redirects", [True, False])
def test_layout(trit, hub, cache, redirects):
    hub.redirects = redirects
    path, commit = pull(trit), hub.main["o/n"]
    assert path == cache / "models--o--n" / "snapshots" / commit / "m-Q1_0.gguf"
    assert os.readlink(path) == f"../../blobs/{SHA256}"
    assert contents(path.parent) == {"m-Q1_0.gguf": WEIGHTS}
    assert (cache / "models--o--n" / "refs" / "main").read_text() == commit
    assert not partial(cache).exists()


def test_a_cached_model_needs_no_network(trit, hub):
    path = pull(trit)
    hub.seen.clear()
    assert pull(trit) == pull(trit, "o/n:q1_0") == pull(trit, env={"HF_HUB_OFFLINE": "1"}) == path
    assert hub.seen == []


@pytest.mark.parametrize("value", ["1", "True", "yes"])
def test_offline(trit, hub, value):
    assert "HF_HUB_OFFLINE" in trit.refuses("pull", "o/n", env={"HF_HUB_OFFLINE": value})
    assert hub.seen == []


def test_cache_root_precedence(trit, hub, tmp_path):
    tails = {"HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "HF_HOME": "hub", "XDG_CACHE_HOME": "huggingface/hub"}
    tails["HOME"] = ".cache/huggingface/hub"
    env = {name: tmp_path / name for name in tails}
    for name, tail in tails.items():
        assert pull(trit, env=env).parents[3] == tmp_path / name / tail
        env[name] = ""
    assert "HF_HUB_CACHE" in trit.refuses("pull", "o/n", env=env)
    assert pull(trit, env={"HF_HUB_CACHE": "~/a b/", "HOME": tmp_path}).parents[3] == tmp_path / "a b"


def test_a_truncated_blob_is_fetched_again(trit, hub):
    os.truncate(pull(trit), 1000)
    assert pull(trit).read_bytes() == WEIGHTS


def test_an_earlier_packing_outlives_a_new_commit(trit, hub):
    first = pull(trit)
    hub.publish("o/n", {"m-Q1_0.gguf": WEIGHTS, "m-Q8_0.gguf": b"eight"})
    assert pull(trit, "o/n:Q8_0").read_bytes() == b"eight"
    assert pull(trit, "o/n:Q1_0", env={"HF_HUB_OFFLINE": 1}) == first


# huggingface_hub


def official(trit, code):
    """What `code` prints. The client reads its environment when it is imported, so it gets a process."""
    command = [sys.executable, "-c", f"from huggingface_hub import *\n{code}"]
    env = trit.env | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def test_huggingface_hub_reads_what_trit_wrote(trit, hub):
    hub.publish("o/st", SMALL | SHARDS | INDEX | UNNEEDED)
    hub.publish("o/deep", {"a/b/m.gguf": b"deep"})
    paths = [str(pull(trit, model)) for model in ("o/n", "o/st", "o/deep")]
    hub.seen.clear()
    code = """
print(hf_hub_download("o/n", "m-Q1_0.gguf"))
print(snapshot_download("o/st", local_files_only=True))
print(hf_hub_download("o/deep", "a/b/m.gguf", local_files_only=True))
scan = scan_cache_dir()
print(scan.warnings, sorted((repo.repo_id, repo.nb_files, *repo.refs) for repo in scan.repos))
"""
    assert official(trit, code) == [*paths, "[] [('o/deep', 1, 'main'), ('o/n', 1, 'main'), ('o/st', 6, 'main')]"]
    assert hub.requests("file") == []


def test_trit_reads_what_huggingface_hub_wrote(trit, hub):
    for repo in ("o/whole", "o/by-file", "o/part"):
        hub.publish(repo, SMALL | SHARDS | INDEX)
    other_branch = hub.publish("o/n", {"m-Q8_0.gguf": b"other"}, main=False)
    code = f"""
print(hf_hub_download("o/n", "m-Q1_0.gguf"))
print(snapshot_download("o/whole"))
for name in {[*SMALL, *SHARDS, *INDEX]}:
    hf_hub_download("o/by-file", name)
    if name != "part 2.safetensors":
        hf_hub_download("o/part", name)
hf_hub_download("o/n", "m-Q8_0.gguf", revision="{other_branch}")
"""
    paths, offline = official(trit, code), {"HF_HUB_OFFLINE": 1}
    assert [str(pull(trit, model, env=offline)) for model in ("o/n", "o/whole")] == paths
    assert contents(pull(trit, "o/by-file", env=offline)) == SMALL | SHARDS | INDEX
    assert downloaded(trit).keys() == {"o/n:Q1_0", "o/whole", "o/by-file"}
    assert "not downloaded" in trit.refuses("pull", "o/n:Q8_0", env=offline)
    assert "not downloaded" in trit.refuses("pull", "o/part", env=offline)
    hub.seen.clear()
    assert contents(pull(trit, "o/part")) == SMALL | SHARDS | INDEX
    assert len(hub.requests("file")) == 1


# Names


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("models/m.gguf", "no such file"),
        ("M.GGUF", "no such file"),
        ("./o/n", "no such file"),
        ("../n", "no such file"),
        ("/o/n", "no such file"),
        ("o/n/", "no such file"),
        ("o/n?x=1", "no such file"),
        ("o--x/n", "no such file"),
        ("x" * 5000, "no such file"),
        ("https://example.invalid/o/n", "OWNER/NAME"),
        ("bonzai2-2b", "near names: bonsai2-2b"),
        ("Bonsai-2-9B", "near names: bonsai2-9b"),
        ("1.7b", "near names: bonsai-1.7b, ternary-bonsai-1.7b"),
        ("llama", "trit list"),
        ("bonsai2-2b:Q1_0", "choose from PQ2_0, PTQ1_0, Q2_0, mlx"),
        ("o/n:", "packing"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_name_is_refused_without_the_network(trit, hub, model, complaint):
    assert complaint in trit.refuses("pull", model)
    assert hub.seen == []


def test_a_misspelt_folder_is_not_only_a_network_error(trit, hub):
    assert "no such file or folder" in trit.refuses("pull", "models/typo")
    hub.faults["revision"] = [lambda h, data: setattr(h, "close_connection", True)] * 2
    message = trit.refuses("pull", "models/typo")
    assert "no such file or folder" in message and "cannot reach 127.0.0.1" in message


def test_a_path_wins_over_a_name(trit, hub, tmp_path):
    (tmp_path / "o" / "n").mkdir(parents=True)
    assert pull(trit, cwd=tmp_path) == Path("o/n")
    assert hub.seen == []


# Choosing files

FAMILY = ["B-PQ2_0.gguf", "B-Q2_0.gguf", "B-Q2_0_g64.gguf", "B-PTQ1_0.gguf", "B-PQ2_0-MTP-Q8_0.gguf"]
FAMILY += ["B-mmproj-Q8_0.gguf", "B-dspark-Q4_1.gguf", "B-DFlash2-BF16.gguf", "B-Q4_0-fork-required.gguf"]
FAMILY += ["x/b.f16.gguf", "y/b.f16.gguf", "B-F32-00001-of-00002.gguf", "B-F32-00002-of-00002.gguf"]


@pytest.fixture
def family(hub):
    hub.page_size = 4
    hub.publish("o/f", {name: name.encode() for name in FAMILY})


@pytest.mark.parametrize(
    ("packing", "name"),
    [
        ("Q2_0", "B-Q2_0.gguf"),
        ("pq2_0", "B-PQ2_0.gguf"),
        ("Q2_0_g64", "B-Q2_0_g64.gguf"),
        ("PQ2_0_mtp", "B-PQ2_0-MTP-Q8_0.gguf"),
        ("Q4_0", "B-Q4_0-fork-required.gguf"),
        ("b-mmproj-q8_0.gguf", "B-mmproj-Q8_0.gguf"),
        ("y/b.f16.gguf", "y/b.f16.gguf"),
    ],
)
def test_a_packing_chooses_one_file(trit, family, packing, name):
    assert pull(trit, f"o/f:{packing}").read_text() == name
    assert pull(trit, f"o/f:{packing}", env={"HF_HUB_OFFLINE": 1}).read_text() == name


@pytest.mark.parametrize("packing", ["", ":Q1_0", ":Q8_0", ":Q4_1", ":BF16", ":F16", ":Q2"])
def test_no_file_is_guessed(trit, hub, family, packing):
    message = trit.refuses("pull", f"o/f{packing}")
    assert "PQ2_0, Q2_0, Q2_0_g64, PTQ1_0, PQ2_0-MTP-Q8_0, Q4_0-fork-required, x/b.f16.gguf, y/b" in message
    assert hub.requests("head") == []


def test_a_cached_neighbour_is_not_swapped_in(trit, family):
    pull(trit, "o/f:PQ2_0_mtp")
    assert "not downloaded" in trit.refuses("pull", "o/f:PQ2_0", env={"HF_HUB_OFFLINE": 1})
    assert "several files" in trit.refuses("pull", "o/f", env={"HF_HUB_OFFLINE": 1})


@pytest.mark.parametrize("weights", [{"model.safetensors": WEIGHTS}, SHARDS | INDEX], ids=["single", "sharded"])
def test_a_checkpoint_brings_only_what_is_needed(trit, hub, weights):
    needed = SMALL | weights | {"hadamard.json": b"[1]", "chat_template.jinja": b"", "generation_config.json": b"{}"}
    needed |= {"hadamard_packing.json": b"[2]"}
    hub.publish("o/st", needed | UNNEEDED)
    assert contents(pull(trit, "o/st")) == needed


def test_a_checkpoint_beside_a_gguf(trit, hub):
    hub.publish("o/both", SMALL | {"model.safetensors": b"st", "m.gguf": b"gguf", "mmproj.gguf": b"eyes"})
    assert pull(trit, "o/both").read_bytes() == b"gguf"
    assert (pull(trit, "o/both:safetensors") / "model.safetensors").read_bytes() == b"st"
    assert downloaded(trit).keys() == {"o/both:m.gguf", "o/both:safetensors"}


@pytest.mark.parametrize("arrived", range(7))
def test_an_interrupted_folder_is_never_complete(trit, hub, cache, arrived):
    files = SMALL | SHARDS | INDEX | {"hadamard.json": b"[1]"}
    hub.publish("o/st", files)
    hub.faults["file"] = [None] * arrived + [answer(404)]
    trit.refuses("pull", "o/st")
    assert "not downloaded" in trit.refuses("pull", "o/st", env={"HF_HUB_OFFLINE": 1})
    assert list(cache.glob("*/snapshots/*/config.json")) == []
    assert contents(pull(trit, "o/st")) == files
    assert len(hub.requests("file")) == len(files) + 1


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"README.md": b"", "pytorch_model.bin": b""}, "no GGUF model and no safetensors"),
        ({"config.json": b"{}", "model.safetensors": b"w"}, "lacks tokenizer.json"),
        (SMALL | INDEX, "lacks model.safetensors-00001"),
        (SMALL | {"model.safetensors.index.json": b"{}"}, "names no shards"),
        ({"a.gguf": b"x", "d/" * 509 + "b.gguf": b"y"}, "longer than 1023 bytes"),
        (SMALL | {"model.safetensors.index.json": b'{"weight_map": {"a": "../x"}}', "../x": b"x"}, "lacks ../x"),
        ({"../../x.gguf": b"x", "/x.gguf": b"x", "a//x.gguf": b"x", "a\\x.gguf": b"x", "a\n.gguf": b"x"}, "no GGUF"),
    ],
)
def test_an_unusable_repository(trit, hub, files, complaint):
    hub.publish("o/bad", files)
    assert complaint in trit.refuses("pull", "o/bad")
    assert not any(seen.at_store for seen in hub.seen)


# The catalog


def test_a_catalog_name_is_pinned(trit, hub, cache):
    hub.publish(BONSAI_REPO, {})
    link = place_bonsai(cache)
    hub.faults["head"] = [answer(200, headers={"ETag": f'W/"{BONSAI_SHA256}"'})]
    assert pull(trit, "Bonsai-1.7B:q1_0") == pull(trit, "bonsai-1.7b") == pull(trit, BONSAI_REPO) == link
    assert [seen.path for seen in hub.seen] == [f"/{BONSAI_REPO}/resolve/{BONSAI_COMMIT}/{BONSAI_FILE}"]


def test_a_lost_revision_gives_way_to_the_same_file_on_main(trit, hub, cache):
    commit = hub.publish(BONSAI_REPO, {})
    place_bonsai(cache)
    hub.faults["head"] = [None, answer(200, headers={"ETag": BONSAI_SHA256})]
    assert pull(trit, "bonsai-1.7b").parent.name == commit
    assert pull(trit, "bonsai-1.7b", env={"HF_HUB_OFFLINE": 1}).parent.name == commit


def test_another_file_under_the_catalogs_name_is_refused(trit, hub, cache):
    hub.publish(BONSAI_REPO, {BONSAI_FILE: WEIGHTS}, commit=BONSAI_COMMIT)
    other = place_bonsai(cache, BONSAI_COMMIT, sha256="0a" * 32)
    assert f"not the expected {BONSAI_SHA256}" in trit.refuses("pull", "bonsai-1.7b")
    assert "not downloaded" in trit.refuses("rm", "bonsai-1.7b")
    assert hub.requests("file") == [] and other.exists()


def test_the_catalog_settles_a_published_repositorys_packings(trit, hub):
    repo = "prism-ml/Ternary-Bonsai-4B-gguf"
    hub.publish(repo, {f"Ternary-Bonsai-4B-{tag}.gguf": tag.encode() for tag in ("PQ2_0", "Q2_0", "Q2_0_g64")})
    chosen = [pull(trit, repo + packing).read_text() for packing in ("", ":Q2_0", ":Q2_0_legacy")]
    assert chosen == ["PQ2_0", "Q2_0_g64", "Q2_0"]
    assert sorted(pull(trit, name).read_text() for name in downloaded(trit)) == sorted(chosen)


def test_mlx_packing(trit, hub):
    hub.publish("prism-ml/Bonsai-4B-mlx-1bit", SMALL | {"model.safetensors": b"w"})
    assert (pull(trit, "bonsai-4b:MLX") / "model.safetensors").read_bytes() == b"w"
    assert downloaded(trit).keys() == {"bonsai-4b:mlx"}


# Interruptions


def test_lost_connections_resume_through_fresh_signatures(trit, hub):
    hub.faults["file"] = [cut(1000), cut(2000), answer(403)]
    assert pull(trit).read_bytes() == WEIGHTS
    assert hub.ranges() == [None, "bytes=1000-", "bytes=3000-", "bytes=3000-"]
    assert len({seen.path for seen in hub.requests("file")}) == 4


def test_progress_renews_the_retries(trit, hub):
    hub.faults["file"] = [*[answer(503)] * 5, cut(10), *[answer(503)] * 5]
    assert pull(trit).read_bytes() == WEIGHTS


def test_a_short_body_with_no_length_resumes(trit, hub):
    hub.faults["file"] = [lambda h, data: (h.start(200, None), h.wfile.write(data[:500]))]
    assert pull(trit).read_bytes() == WEIGHTS
    assert hub.ranges() == [None, "bytes=500-"]


def test_a_silent_connection_times_out(trit, hub):
    hub.faults["file"] = [hub.stall(0)]
    assert pull(trit, env={"HF_HUB_DOWNLOAD_TIMEOUT": 1}).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    "fault",
    [ignore_range, answer(416), answer(206, WEIGHTS[5:], {"Content-Range": "bytes 5-299999/300000"})],
    ids=["ignored", "refused", "elsewhere"],
)
def test_a_range_that_is_not_honoured(trit, hub, cache, fault):
    leave_partial(cache, WEIGHTS[:1000])
    hub.faults["file"] = [fault]
    assert pull(trit).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("left", "ranges"),
    [(WEIGHTS, []), (WEIGHTS + b"x", [None]), (b"damaged", ["bytes=7-", None])],
    ids=["whole", "too long", "damaged"],
)
def test_what_an_earlier_run_left(trit, hub, cache, left, ranges):
    leave_partial(cache, left)
    assert pull(trit).read_bytes() == WEIGHTS
    assert hub.ranges() == ranges


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 1)])
def test_a_killed_download_resumes(trit, hub, cache, start, number, status):
    process = stall_at(hub, cache, start, 70_000)
    process.send_signal(number)
    assert process.wait() == status
    assert finished(cache) == []
    assert downloaded(trit) == {"o/n:Q1_0": {"name": "o/n:Q1_0", "path": None, "size": 300_000, "arrived": 70_000}}
    assert pull(trit).read_bytes() == WEIGHTS
    assert hub.ranges() == [None, "bytes=70000-"]


def test_two_processes_share_one_download(trit, hub, cache, start):
    first, second = stall_at(hub, cache, start, 1000), start("pull", "o/n")
    assert any("waiting for another process" in line for line in second.stderr)
    assert "another process" in trit.refuses("rm", "o/n")
    hub.resume.set()
    paths = {process.communicate()[0].strip() for process in (first, second)}
    assert (first.returncode, second.returncode) == (0, 0)
    assert [Path(path).read_bytes() for path in paths] == [WEIGHTS]
    assert hub.ranges() == [None]


def test_the_shared_lock_is_honoured_and_the_wait_can_be_cancelled(hub, cache, start):
    lock = cache / ".locks" / "models--o--n" / f"{SHA256}.lock"
    lock.parent.mkdir(parents=True)
    with open(lock, "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        process = start("pull", "o/n")
        assert any("waiting for another process" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 1
    assert hub.ranges() == []


# Failures


@pytest.mark.parametrize("route", ["revision", "tree", "head", "resolve"])
@pytest.mark.parametrize(
    ("status", "code", "complaint"),
    [(401, "", "or it is private"), (401, "GatedRepo", "gated"), (403, "", "refuses access"), (404, "", "not found")],
)
def test_a_refusal_is_final(trit, hub, cache, route, status, code, complaint):
    hub.faults[route] = [answer(status, HTML, {"X-Error-Code": code})]
    message = trit.refuses("pull", "o/n")
    assert complaint in message and f"HTTP {status}" in message
    assert len(hub.requests(route)) == 1 and finished(cache) == []


@pytest.mark.parametrize("route", ["revision", "tree", "head", "file"])
def test_a_busy_server_is_tried_again(trit, hub, route):
    hub.faults[route] = [answer(429), answer(500, HTML), answer(503)]
    assert pull(trit).read_bytes() == WEIGHTS


def test_retries_back_off_and_end(trit, hub):
    hub.faults["file"] = [lambda h, data: h.reply(502)] * 2 + [answer(502)] * 99
    lines = trit("pull", "o/n", status=1).stderr.splitlines()
    assert [line.split(" in ")[1] for line in lines if "trying again" in line][:3] == ["0.25 s", "0.5 s", "0 s"]
    assert "HTTP 502" in lines[-1] and len(hub.requests("file")) == 7
    assert not any("secret" in line for line in lines)


def test_a_long_ban_is_not_waited_out(trit, hub):
    hub.faults["revision"] = [answer(429, headers={"Retry-After": 86400})]
    assert "try again later" in trit.refuses("pull", "o/n")


@pytest.mark.parametrize("files", [{"m.gguf": WEIGHTS}, SMALL | SHARDS | INDEX], ids=["sha256", "git sha1"])
def test_a_wrong_checksum_leaves_nothing(trit, hub, cache, files):
    hub.publish("o/n", files)
    hub.faults["file"] = [lambda h, data: h.reply(200, data[:-1] + b"?")]
    assert "checksum" in trit.refuses("pull", "o/n")
    assert list(cache.glob("*/blobs/*")) == finished(cache) == []


@pytest.mark.parametrize(
    ("route", "fault", "complaint"),
    [
        ("revision", answer(200, HTML, {"Content-Type": "text/html"}), "HTML page"),
        ("revision", answer(200, b'{"sha": "../../x"}'), "no valid commit"),
        ("tree", answer(200, b'{"error": 1}'), "no valid list of files"),
        ("file", answer(200, HTML, {"Content-Type": "text/html; charset=utf-8"}), "HTML page"),
        ("file", lambda h, data: (h.start(200, None), h.wfile.write(HTML)), "HTML page"),
        ("file", answer(200, b"version https://git-lfs.github.com/spec/v1\n"), "43 bytes of something else"),
        ("resolve", answer(302, headers={"Location": "file:///dev/null"}), "not http"),
        ("resolve", answer(302), "HTTP 302"),
    ],
)
def test_a_wrong_reply_spares_the_partial_file(trit, hub, cache, route, fault, complaint):
    leave_partial(cache, WEIGHTS[:1000])
    hub.faults[route] = [fault]
    assert complaint in trit.refuses("pull", "o/n")
    assert partial(cache).read_bytes() == WEIGHTS[:1000] and finished(cache) == []


def test_a_body_that_is_too_long(trit, hub, cache):
    hub.faults["file"] = [lambda h, data: (h.start(200, None), h.wfile.write(data * 2))]
    assert "more than the file's" in trit.refuses("pull", "o/n")
    assert finished(cache) == []


def tree(oid, size):
    entry = {"type": "file", "path": "m-Q1_0.gguf", "size": size, "lfs": {"oid": oid}}
    return answer(200, json.dumps([entry]).encode())


def test_a_digest_must_be_one(trit, hub, cache):
    hub.faults["tree"] = [tree("../x", 300_000)]
    hub.faults["head"] = [answer(200, headers={"ETag": '"../x"'})]
    assert "no valid checksum" in trit.refuses("pull", "o/n")
    hub.faults["tree"] = [tree("*" * 64, 300_000)]
    assert pull(trit).resolve().name == SHA256
    trit("rm", "o/n")
    assert finished(cache) == []


def test_a_model_larger_than_the_disk_is_not_started(trit, hub, cache):
    hub.faults["tree"] = [tree(SHA256, 1 << 60)]
    assert "no room on the disk" in trit.refuses("pull", "o/n")
    assert hub.ranges() == [] and list(cache.glob("*/blobs/*")) == []


@pytest.mark.parametrize("limit", [10, 100_000])
def test_a_disk_that_fills_up(trit, hub, cache, limit):
    done = trit("pull", "o/n", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert done.stderr.count("\n") == 1 and "no room on the disk" in done.stderr
    assert finished(cache) == list(cache.rglob("*.tmp")) == []
    assert pull(trit).read_bytes() == WEIGHTS
    assert hub.ranges()[-1] == ("bytes=100000-" if limit > 10 else None)


def test_a_cache_that_cannot_be_written(trit, hub, cache):
    cache.write_text("a file")
    assert "cannot write" in trit.refuses("pull", "o/n")


# Redirects, tokens and certificates


def test_a_renamed_repository(trit, hub):
    def moved(h, data):
        h.reply(307, headers={"Location": h.path.replace("o/old", "o/n")})

    for route in ("revision", "tree", "head", "resolve"):
        hub.faults[route] = [moved]
    assert pull(trit, "o/old", env={"HF_TOKEN": "t"}).read_bytes() == WEIGHTS
    assert all(seen.headers["Authorization"] == "Bearer t" for seen in hub.seen if not seen.at_store)


def test_a_redirect_loop(trit, hub):
    hub.faults["revision"] = [lambda h, data: h.reply(302, headers={"Location": h.path})] * 99
    assert "redirects without end" in trit.refuses("pull", "o/n")


@pytest.mark.parametrize("elsewhere", ["port", "host"])
def test_the_token_stays_with_the_hub(trit, hub, elsewhere):
    other = hub.store_url if elsewhere == "port" else hub.url.replace("127.0.0.1", "localhost")
    hub.faults["tree"] = [lambda h, data: h.reply(307, headers={"Location": other + h.path})]
    pull(trit, env={"HF_TOKEN": "hf_secret"})
    tokens = {(f"http://{seen.headers['Host']}", seen.headers.get("Authorization")) for seen in hub.seen}
    assert tokens == {(hub.url, "Bearer hf_secret"), (hub.store_url, None), (other, None)}


def test_the_token_file(trit, hub, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfhf_file\r\n")
    for env in ({"HF_HOME": tmp_path}, {"HF_TOKEN_PATH": tmp_path / "token"}):
        trit.refuses("pull", "o/none", env=env)
        assert [seen.headers.get("Authorization") for seen in hub.seen] == ["Bearer hf_file", None]
        hub.seen.clear()
    message = trit.refuses("pull", "o/n", env={"HF_TOKEN": "hf_a\r\nX-Other: 1"})
    assert "not an access token" in message and "hf_a" not in message and hub.seen == []


def test_endpoint(trit, hub):
    assert "HF_ENDPOINT" in trit.refuses("pull", "o/n", env={"HF_ENDPOINT": "127.0.0.1"})
    assert pull(trit, env={"HF_ENDPOINT": f"{hub.url}/"}).exists()


def test_certificates(trit, hub, tmp_path):
    pem = tmp_path / "hub.pem"
    subject = ["-subj", "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    subprocess.run(["openssl", "req", "-x509", *key, *subject], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    secure = FakeHub(tls)
    try:
        env = {"HF_ENDPOINT": secure.url, "SSL_CERT_FILE": None, "CURL_CA_BUNDLE": None}
        for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE"):
            secure.publish(f"o/{name}", {"m.gguf": WEIGHTS})
            assert "certificate" in trit.refuses("pull", f"o/{name}", env=env)
            assert pull(trit, f"o/{name}", env=env | {name: pem}).read_bytes() == WEIGHTS
        secure.faults["revision"] = [answer(302, headers={"Location": f"{hub.url}/api/models/o/n/revision/main"})]
        assert "not https" in trit.refuses("pull", "o/n", env=env | {"SSL_CERT_FILE": pem})
        assert hub.seen == []
    finally:
        secure.close()


# list and rm


def test_list(trit, hub, cache):
    assert "Nothing is downloaded" in trit("list").stdout and not cache.exists()
    paths = {"bonsai-1.7b": place_bonsai(cache, "1" * 40), "o/n:Q1_0": pull(trit)}
    (cache / "models--junk").write_text("")
    hub.seen.clear()
    assert {name: Path(model["path"]) for name, model in downloaded(trit).items()} == paths
    rows = [line.split() for line in trit("list").stdout.splitlines()]
    assert rows[1:3] == [["bonsai-1.7b", "237", "MiB"], ["o/n:Q1_0", "293", "KiB"]]
    assert ["bonsai2-2b", "PQ2_0", "493", "MiB", "yes", "PTQ1_0", "Q2_0", "mlx", "mmproj"] in rows
    assert hub.seen == []


def test_rm_takes_only_what_was_named(trit, hub, family, cache):
    gone, kept, other = pull(trit, "o/f:Q2_0"), pull(trit, "o/f:x/b.f16.gguf"), pull(trit)
    assert "several files" in trit.refuses("rm", "o/f")
    blob = gone.resolve()
    trit("rm", "o/f:q2_0")
    assert not gone.is_symlink() and not blob.exists() and kept.exists() and other.exists()
    assert "not downloaded" in trit.refuses("rm", "o/f:Q2_0")
    assert trit("rm", "o/none", "o/f", "o/n", status=1).stdout.count("removed") == 2
    assert sorted(path.name for path in cache.iterdir()) == [".locks", "CACHEDIR.TAG"]


def test_rm_keeps_a_blob_that_another_snapshot_uses(trit, hub, cache):
    path = pull(trit)
    other = cache / "models--o--n" / "snapshots" / ("2" * 40) / path.name
    other.parent.mkdir()
    other.symlink_to(os.readlink(path))
    assert "freed 0 B" in trit("rm", "o/n").stdout
    assert not path.parent.exists() and other.read_bytes() == WEIGHTS


def test_rm_of_folders_catalog_models_and_partial_downloads(trit, hub, cache):
    hub.publish("o/st", SMALL | SHARDS | INDEX)
    folder = pull(trit, "o/st")
    (folder / "notes.txt").write_text("mine")
    place_bonsai(cache, BONSAI_COMMIT)
    hub.faults["file"] = [cut(1000), answer(404)]
    trit.refuses("pull", "o/n")
    assert "incomplete: 0.98 KiB" in trit("list").stdout
    trit("rm", "o/st", "BONSAI-1.7B", "o/n")
    assert contents(folder) == {"notes.txt": b"mine"}
    assert list(cache.glob("*/blobs/*")) == [] and downloaded(trit) == {}


def test_rm_never_takes_a_path(trit, hub):
    path = pull(trit)
    assert "never a path" in trit.refuses("rm", path)
    assert path.exists()
