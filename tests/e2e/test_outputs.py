"""No command replaces what it did not write, unless it is told to."""

import shutil

from vision_fixture import END, PAD, START


def test_convert_replaces_only_by_force(trit, fixtures, tmp_path):
    out, source = tmp_path / "out.gguf", fixtures / "dense-1bit-Q1_0.gguf"
    out.write_bytes(b"a week of work")
    assert "--force" in trit.refuses("convert", source, out)
    assert list(tmp_path.iterdir()) == [out] and out.read_bytes() == b"a week of work"
    trit("convert", source, out, "--force")
    assert out.read_bytes().startswith(b"GGUF")
    out.write_bytes(b"")  # as mktemp leaves it
    trit("convert", source, out)
    assert out.read_bytes().startswith(b"GGUF")


def test_convert_writes_nothing_if_the_tower_is_in_the_way(trit, fixtures, tmp_path):
    tower, command = tmp_path / "out-mmproj.gguf", ("convert", fixtures / "vision/mlx", tmp_path / "out.gguf")
    tower.write_bytes(b"another tower")
    assert f"{tower}: exists" in trit.refuses(*command)
    assert list(tmp_path.iterdir()) == [tower] and tower.read_bytes() == b"another tower"
    trit(*command, "--force")
    assert tower.read_bytes().startswith(b"GGUF")


def test_logits_spare_models_and_inputs(trit, fixtures, tmp_path):
    folder = shutil.copytree(fixtures / "vision/mlx", tmp_path / "mlx")
    other = shutil.copy(fixtures / "dense-1bit-Q1_0.gguf", tmp_path / "other")
    image = shutil.copy(fixtures / "vision/first.png", tmp_path / "image.png")
    command = ("logits", folder, "--tokens", f"{START},{PAD},{END}", "--image", image, "--out")
    for victim in (other, image, folder / "config.json"):
        before = victim.read_bytes()
        assert str(victim) in trit.refuses(*command, victim) and victim.read_bytes() == before
    trit(*command, other, "--force")
    trit(*command, other)
    assert not other.read_bytes().startswith(b"GGUF")
