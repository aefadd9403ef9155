"""Finding, downloading, listing and removing vision towers and drafters."""

import json

import pytest
from fake_hub import FakeHub
from vision_fixture import END, PAD, START

TOWER, DRAFTER = "vision/mmproj-Q8_0.gguf", "hybrid-1bit-dspark.gguf"


@pytest.fixture
def hub(trit, tmp_path):
    hub = FakeHub()
    trit.env = {name: value for name, value in trit.env.items() if not name.lower().endswith("_proxy")}
    trit.env |= {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": ""}
    yield hub
    hub.close()


def place(folder, fixtures, files):
    """Returns the first."""
    for name, source in files.items():
        (folder / name).symlink_to(fixtures / source)
    return folder / next(iter(files))


def inspect(trit, model, *flags):
    return json.loads(trit("inspect", model, "--json", *flags).stdout)


def used(trit, model):
    return [sidecar["file"] for sidecar in inspect(trit, model)["sidecars"] if sidecar["used"]]


def speak(trit, model, *flags, **kwargs):
    return trit("run", model, "--raw", "-p", "hello", "-n", 2, *flags, **kwargs).stderr


def listed(trit):
    report = json.loads(trit("list", "--json").stdout)
    return [[item["name"] for item in report[key]] for key in ("downloaded", "sidecars")]


def test_a_drafter_beside_the_model_is_used_if_it_fits(trit, fixtures, tmp_path):
    model = place(tmp_path, fixtures, {"m.gguf": "hybrid-1bit-Q1_0.gguf", "m-other.gguf": "rotated-v1-dspark.gguf"})
    assert "note: passed over" in speak(trit, model)
    assert "passed over" not in speak(trit, model, "--spec", "off")
    assert "m-other.gguf" in trit.refuses("run", model, "hello", "-n", 1, "-md", tmp_path / "m-other.gguf")
    assert "no such file" in trit.refuses("run", model, "hello", "-md", tmp_path / "absent.gguf")

    place(tmp_path, fixtures, {"m-a.gguf": DRAFTER, "else.gguf": "hybrid-1bit-dflash2.gguf"})
    assert used(trit, model) == ["m-a.gguf"]
    said = speak(trit, model)
    assert "speculation dspark" in said and "passed over" not in said
    assert "speculation dflash" in speak(trit, model, "--spec", "dflash")


def test_the_models_own_head_is_preferred_to_a_drafter_that_was_only_found(trit, fixtures, tmp_path):
    model = place(tmp_path, fixtures, {"m.gguf": "rotated-v2-PQ2_0.gguf", "m-dflash2.gguf": "rotated-v2-dflash2.gguf"})
    assert "speculation mtp+ngram" in speak(trit, model)
    assert used(trit, model) == [] and inspect(trit, model)["drafter"] == "MTP"
    assert "speculation dflash" in speak(trit, model, "--spec", "dflash")
    assert "speculation dflash+ngram" in speak(trit, model, "-md", tmp_path / "m-dflash2.gguf")


def test_the_tower_with_the_likest_name_wins(trit, fixtures, tmp_path):
    files = {"cat-PQ2_0.gguf": "vision/model-PQ2_0.gguf", "cat-eyes.gguf": "vision/mmproj-F16.gguf", "a.gguf": TOWER}
    assert used(trit, place(tmp_path, fixtures, files | {"cat-PQ.gguf": "vision/bad-shape.gguf"})) == ["cat-eyes.gguf"]


def test_a_tower_of_another_generation_is_passed_over(trit, fixtures, tmp_path):
    files = {"Ternary-Bonsai-2.5-27B-PQ2_0.gguf": "vision/model-PQ2_0.gguf", "Bonsai-27B-mmproj-Q8_0.gguf": TOWER}
    model = place(tmp_path, fixtures, files)
    assert "published for another model" in inspect(trit, model)["sidecars"][0]["misfit"]
    place(tmp_path, fixtures, {"Ternary-Bonsai-2-27B-mmproj-Q8_0.gguf": TOWER})  # the very file of 2.5
    assert used(trit, model) == ["Ternary-Bonsai-2-27B-mmproj-Q8_0.gguf"]


def test_inspect_tells_of_heads_towers_and_cache_types(trit, fixtures, tmp_path):
    report = inspect(trit, fixtures / "mtp-hf", "-c", 100, "-ctk", "q8_0", "-ctv", "q4_0")
    assert (report["mtp_head"], report["drafter"], report["vision"]) == (True, "MTP", False)
    assert report["memory"]["kv_bytes"] == 100 * 2 * 128 // 32 * (34 + 18)
    assert report["memory"]["drafter_bytes"] > 0 == report["memory"]["tower_bytes"]
    assert "vision tower  its own" in trit("inspect", fixtures / "vision/mlx").stdout
    model = place(tmp_path, fixtures, {"m.gguf": "refused/mtp.gguf"})
    assert "MTP head      unusable" in trit("inspect", model).stdout


def test_a_tower_is_downloaded_with_the_first_image(trit, hub, fixtures):
    files = {"m-PQ2_0.gguf": "vision/model-PQ2_0.gguf", "m-mmproj-F16.gguf": "vision/mmproj-F16.gguf"}
    files = {name: (fixtures / source).read_bytes() for name, source in (files | {"m-mmproj-Q8_0.gguf": TOWER}).items()}
    hub.publish("o/n", files)
    speak(trit, "o/n")
    assert inspect(trit, "o/n")["vision"] and listed(trit) == [["o/n:PQ2_0"], []]

    hub.publish("o/n", files | {"README.md": b"so that the tower lands in another snapshot"})
    look = ["logits", "o/n", "--tokens", f"{START},{PAD},{END}", "--image", fixtures / "vision/first.png", "--out", "-"]
    assert "--no-mmproj" in trit.refuses(*look, "--no-mmproj")
    assert "HF_HUB_OFFLINE" in trit.refuses(*look, env={"HF_HUB_OFFLINE": 1})
    seen = trit(*look).stdout
    assert listed(trit) == [["o/n:PQ2_0"], ["o/n:mmproj"]] and used(trit, "o/n") == ["m-mmproj-Q8_0.gguf"]
    assert trit(*look, env={"HF_HUB_OFFLINE": 1}).stdout == seen


def test_pull_list_and_rm(trit, hub):
    names = ["m-Q1_0.gguf", "m-mmproj-Q8_0.gguf", "m-dspark-Q4_1.gguf", "m-dspark-bf16.gguf", "m-mmproj-BF16.gguf"]
    hub.publish("o/n", {name: name.encode() for name in names})
    hub.publish("o/plain", {"m.gguf": b"weights"})
    paths = trit("pull", "o/n", "--drafter", "--mmproj").stdout.splitlines()
    assert [path.rpartition("/")[2] for path in paths] == names[:3]
    trit("pull", "o/n:m-mmproj-BF16.gguf")
    assert sorted(listed(trit)[1]) == ["o/n:drafter", "o/n:m-mmproj-BF16.gguf", "o/n:mmproj"]
    assert "Sidecars:" in trit("list").stdout
    trit("rm", "o/n:MMPROJ", "o/n", "o/n:m-mmproj-BF16.gguf")
    assert listed(trit) == [[], ["o/n:drafter"]]
    assert "no drafter" in trit.refuses("pull", "o/plain", "--drafter")
    assert "none is published" in trit.refuses("pull", "bonsai2-2b:drafter")


def test_a_drafter_may_be_named_by_its_repository(trit, hub, fixtures, tmp_path):
    hub.publish("o/n", {"m.gguf": b"not wanted", "m-dspark.gguf": (fixtures / DRAFTER).read_bytes()})
    model = place(tmp_path, fixtures, {"m.gguf": "hybrid-1bit-Q1_0.gguf"})
    assert "speculation dspark" in speak(trit, model, "-md", "o/n")
    assert listed(trit) == [[], ["o/n:drafter"]]


@pytest.mark.parametrize(
    ("model", "others", "tower", "belongs"),
    [
        ("dog.gguf", ["cat.gguf"], "cat-mmproj.gguf", False),
        ("dog.gguf", ["cat.gguf"], "cat-eyes.gguf", False),
        ("dog.gguf", [], "mmproj-Cat-F16.gguf", False),
        ("cat-2B-Q8_0.gguf", [], "cat-9B-mmproj-Q8_0.gguf", False),
        ("cat-tuned.gguf", ["cat.gguf"], "cat-mmproj.gguf", False),
        ("cat.gguf", ["cat-tuned.gguf"], "cat-tuned-mmproj.gguf", False),
        ("cat.gguf", ["dog.gguf", "cat-tuned.gguf"], "cat-mmproj.gguf", True),
        ("Cat-Q4_K_M.gguf", ["Cat-F16.gguf"], "mmproj-cat-f16.gguf", True),
        ("cat-PQ2_0.gguf", [], "mmproj-model-f16.gguf", True),
        ("cat-PQ2_0.gguf", ["Cat-F16.gguf"], "mmproj-F16.gguf", True),
        ("cat.gguf", ["dog.gguf"], "mmproj-F16.gguf", False),
        ("cat-old.gguf", ["cat-new.gguf"], "cat-mmproj.gguf", False),
    ],
)
def test_another_models_tower_is_used_only_by_name(trit, fixtures, tmp_path, model, others, tower, belongs):
    path = place(tmp_path, fixtures, dict.fromkeys([model, *others], "vision/model-PQ2_0.gguf") | {tower: TOWER})
    assert used(trit, path) == [tower] * belongs
    look = ["logits", path, "--tokens", f"{START},{PAD},{END}", "--image", fixtures / "vision/first.png", "--out", "-"]
    trit(*look, status=int(not belongs))
    trit(*look, "--mmproj", tmp_path / tower)


def test_a_tower_of_no_name_goes_to_the_only_model_that_it_fits(trit, fixtures, tmp_path):
    files = {"cat.gguf": "vision/model-PQ2_0.gguf", "dog.gguf": "qwen2-mixed.gguf", "mmproj-F16.gguf": TOWER}
    assert used(trit, place(tmp_path, fixtures, files)) == ["mmproj-F16.gguf"]


def test_another_models_drafter_is_used_only_by_name(trit, fixtures, tmp_path):
    model = place(tmp_path, fixtures, {"dog.gguf": "hybrid-1bit-Q1_0.gguf", "cat-dspark.gguf": DRAFTER})
    said = speak(trit, model)
    assert "named for another model" in said and "speculation dspark" not in said
    assert "speculation dspark" in speak(trit, model, "-md", tmp_path / "cat-dspark.gguf")


def test_another_models_tower_is_not_downloaded(trit, hub, fixtures):
    files = dict.fromkeys(["cat-PQ2_0.gguf", "dog-PQ2_0.gguf"], "vision/model-PQ2_0.gguf") | {"cat-mmproj.gguf": TOWER}
    hub.publish("o/n", {name: (fixtures / source).read_bytes() for name, source in files.items()})
    look = ["--tokens", f"{START},{PAD},{END}", "--image", fixtures / "vision/first.png", "--out", "-"]
    trit.refuses("logits", "o/n:dog-PQ2_0.gguf", *look)
    assert listed(trit)[1] == []
    trit("logits", "o/n:cat-PQ2_0.gguf", *look)
    trit.refuses("logits", "o/n:dog-PQ2_0.gguf", *look)
