"""Each archive's program and library at work."""

import os
import re
import ssl
from pathlib import Path

import numpy as np
import pytest
from conftest import ANSWER, FIXTURES, HOST, ROOT, VERSION, on, sh, tool
from fake_hub import FakeHub
from vision_fixture import PAD, png

MODELS = ["dense-1bit-Q1_0", "rotated-v2-PQ2_0", "rotated-v1-PTQ1_0", "llama-mixed"]
LINUX = ["linux-x86_64", "linux-aarch64"]
LAVAPIPE = "/usr/share/vulkan/icd.d/lvp_icd.x86_64.json"


def logits(run, model, folder, *flags, **options):
    tokens = (FIXTURES / f"{model.rsplit('-', 1)[0]}.tokens").read_text()
    run("logits", FIXTURES / f"{model}.gguf", "--tokens", tokens, "-o", folder / "out", "--force", *flags, **options)
    return np.fromfile(folder / "out", "<f4")


def assert_near_transformers(ours, model):
    """The bound is that of tests/e2e/test_logits.py."""
    theirs = np.fromfile(ROOT / f"tests/data/fixtures/{model.rsplit('-', 1)[0]}.logits", "<f4")
    assert np.linalg.norm(ours - theirs) < 0.06 * np.linalg.norm(theirs)


def test_it_answers(trit, greeter):
    assert trit("--version").stdout == f"trit {VERSION}\n"
    assert trit("run", greeter, "Hi").stdout == f"{ANSWER}\n"


@pytest.mark.parametrize("model", MODELS)
def test_its_logits_are_near_those_of_transformers(trit, model, tmp_path):
    assert_near_transformers(logits(trit, model, tmp_path), model)


@on("linux-x86_64")
@pytest.mark.skipif(HOST != "linux-x86_64", reason="needs GCC's build")
@pytest.mark.parametrize("isa", ["scalar", "avx2", ""])
def test_its_logits_equal_those_of_gccs_build(trit, isa, tmp_path):
    """On Windows, sinf and cosf round a few of RoPE's angles otherwise than glibc's do."""

    def gcc(*args, **options):
        sh(os.environ.get("TRIT", ROOT / "build/reference/trit"), *args, **options)

    for model in MODELS:
        ours, theirs = (logits(run, model, tmp_path, "--device", "cpu", env={"TRIT_ISA": isa}) for run in (trit, gcc))
        assert ours.tobytes() == theirs.tobytes(), model


def test_it_serves_the_api_and_the_page(trit, greeter):
    with trit.serving(greeter) as server:
        reply = server.ask("/v1/chat/completions", messages=[{"role": "user", "content": "Hi"}])
        assert reply["choices"][0]["message"]["content"] == ANSWER
        assert server.get("/", {"Accept": "text/html"}).text == (ROOT / "web/index.html").read_text("utf-8")
        assert "DOMPurify" in server.get("/page/lib/libraries.js").text


@pytest.mark.parametrize(
    "name", ["baseline.jpg", "progressive.jpg", "turned-6.jpg", "alpha.png", "lossy.webp", "plain.gif"]
)
def test_it_sees_the_pixels_that_pillow_does(trit, name, tmp_path):
    picture = ROOT / "tests/data/images/good" / name
    expected = Path(f"{picture}.ppm").read_bytes()
    width, height = map(int, expected.split()[1:3])
    (tmp_path / "plain.png").write_bytes(
        png(np.frombuffer(expected[-3 * width * height :], np.uint8).reshape(height, width, 3))
    )

    def see(path):
        words = ["--image", path, "--image-max-tokens", 4, "--image-min-tokens", 1, "--tokens", f"1,{PAD},2"]
        trit("logits", FIXTURES / "vision/hf", *words, "-o", tmp_path / "out", "--force")
        return (tmp_path / "out").read_bytes()

    assert see(picture) == see(tmp_path / "plain.png")


def test_it_downloads_over_tls_from_a_trusted_host_only(trit, greeter, tmp_path):
    pem = tmp_path / "hub.pem"
    subject = ["-subj", "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    sh(tool("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject)
    sh(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=other",
        "-keyout",
        "key",
        "-out",
        "other.pem",
        cwd=tmp_path,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    hub = FakeHub(tls)
    try:
        hub.publish("o/n", {"m.gguf": greeter.read_bytes()})
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "", "no_proxy": "*", "CURL_CA_BUNDLE": ""}
        assert (
            "certificate" in trit("pull", "o/n", env=env | {"SSL_CERT_FILE": tmp_path / "other.pem"}, status=1).stderr
        )
        trit("pull", "o/n", env=env | {"SSL_CERT_FILE": pem})
    finally:
        hub.close()
    assert trit("run", "o/n", "Hi").stdout == f"{ANSWER}\n"


@on(*LINUX)
def test_it_needs_only_glibc_2_28(trit, greeter):
    processor = trit.target.split("-")[1]
    sysroot = Path(os.environ.get("TRIT_SYSROOTS", "")) / f"{processor}-conda-linux-gnu/sysroot"
    if not sysroot.exists():
        pytest.skip("needs conda-forge's sysroot")
    loader = [sysroot / "lib64/ld-2.28.so", "--inhibit-cache", "--library-path", sysroot / "lib64"]
    loader = loader if trit.target == HOST else [f"qemu-{processor}", *loader]
    for file in (trit.program, trit.library):
        assert all(str(sysroot) in line for line in re.findall("=>.*", sh(*loader, "--list", file).stdout))
    assert trit("run", greeter, "Hi", launcher=loader).stdout == f"{ANSWER}\n"


@pytest.mark.parametrize(
    ("trit", "cpu", "kernels"),
    [
        ("linux-x86_64", "qemu64", "scalar"),
        ("linux-x86_64", "SandyBridge", "scalar"),
        ("linux-x86_64", "Haswell", "avx2"),
        ("linux-aarch64", "cortex-a53", "armv8"),
        ("linux-aarch64", "neoverse-n1", "dotprod"),
    ],
    indirect=["trit"],
)
def test_an_old_cpu_answers(trit, greeter, cpu, kernels, tmp_path):
    launcher = [*(trit.launcher or [tool(f"qemu-{trit.target.split('-')[1]}")]), "-cpu", cpu]
    done = trit("run", greeter, "Hi", launcher=launcher)
    assert done.stdout == f"{ANSWER}\n" and f"{kernels} kernels" in done.stderr
    assert ("neither AVX2 nor NEON" in done.stderr) == (kernels == "scalar")
    if kernels != "scalar":  # Without FMA, that would take minutes to emulate.
        assert_near_transformers(logits(trit, MODELS[1], tmp_path, launcher=launcher), MODELS[1])


@on("linux-x86_64")
def test_vulkan_computes(trit, tmp_path):
    assert_near_transformers(
        logits(trit, MODELS[1], tmp_path, "--device", "vulkan", env={"VK_ICD_FILENAMES": LAVAPIPE}), MODELS[1]
    )


@on(*LINUX, "windows-x86_64")
@pytest.mark.parametrize("device", ["cuda", "vulkan"])
def test_a_missing_driver_is_named(trit, greeter, device):
    hidden = {"VK_ICD_FILENAMES": trit.home / "none.json", "CUDA_VISIBLE_DEVICES": ""}
    error = trit("run", greeter, "Hi", "--device", device, env=hidden, status=1).stderr
    assert re.search(f"(?i)^trit: .*{device}.*(driver|device)", error) and "built" not in error, error


@on("linux-x86_64")
def test_a_program_builds_against_the_library(trit, greeter, tmp_path):
    examples = trit.tree / "share/doc/trit/examples"
    sh("cmake", "-S", examples, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={trit.tree}")
    sh("cmake", "--build", tmp_path, "--target", "chat")
    assert sh(tmp_path / "chat", greeter, input="Hi\n").stdout == f"{ANSWER}\n"
    assert (
        sh("pkg-config", "--modversion", "trit", env={"PKG_CONFIG_PATH": trit.tree / "lib/pkgconfig"}).stdout
        == f"{VERSION}\n"
    )
