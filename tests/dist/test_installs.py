"""The ways to install a release: its wheels, and its scripts against a server on loopback."""

import functools
import os
import shutil
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import ANSWER, DIST, HOST, ROOT, TARGETS, VERSION, archive_of, on, sh, tool, wheel_of

PIP_INSTALL = ["-m", "pip", "install", "--no-index", "--disable-pip-version-check"]
USE_THE_MODULE = """
import sys, trit
with trit.Model(sys.argv[1]) as model:
    print("".join(piece.text for piece in model.stream("Hi")))
    print(model.detokenize(model.tokenize("text")), len(model.embed(["a", "b"])), trit.__version__)
"""


@pytest.fixture
def release(tmp_path):
    """A folder with a copy of the release, and its address."""
    folder = shutil.copytree(DIST, tmp_path / "release", ignore=shutil.ignore_patterns("*.whl", "*.tar"))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()}


def use_the_wheel(requirement, greeter, folder):
    sh(sys.executable, "-m", "venv", folder / "venv")
    scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    sh(scripts / "python", *PIP_INSTALL, requirement, timeout=3600)
    assert sh(scripts / "trit", "run", greeter, "Hi", env={"XDG_STATE_HOME": folder}).stdout == f"{ANSWER}\n"
    done = sh(scripts / "python", "-Xutf8", "-c", USE_THE_MODULE, greeter, cwd=folder)
    assert done.stdout == f"{ANSWER}\ntext 2 {VERSION}\n"


@on(HOST)
def test_pip_installs_the_command_and_the_module(trit, greeter, tmp_path):
    use_the_wheel(wheel_of(trit.target), greeter, tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git repository")
def test_pip_builds_them_from_a_git_address(greeter, tmp_path, monkeypatch):
    """It builds the last commit. The GPUs' kernels would take minutes more, so they are left out."""
    (tmp_path / "cpu.cmake").write_text('set(TRIT_CUDA OFF CACHE BOOL "")\nset(TRIT_VULKAN OFF CACHE BOOL "")\n')
    monkeypatch.setenv("CMAKE_TOOLCHAIN_FILE", str(tmp_path / "cpu.cmake"))
    use_the_wheel(f"git+{ROOT.as_uri()}", greeter, tmp_path)


@pytest.mark.parametrize("target", TARGETS)
def test_pip_takes_the_wheel_for_its_platform(target, tmp_path):
    flags = ["--platform", TARGETS[target], "--only-binary", ":all:", "--target", tmp_path, "--find-links", DIST]
    sh(sys.executable, *PIP_INSTALL, *flags, "trit")
    assert (tmp_path / "trit/py.typed").exists() and list(
        tmp_path.glob("*/trit.exe" if "windows" in target else "bin/trit")
    )


@on(HOST)
@pytest.mark.skipif(os.name == "nt", reason="needs a shell")
def test_the_shell_script(trit, release, tmp_path):
    """tests/e2e/test_install_script.py has the failures."""
    script, env = (DIST / "install.sh").read_text(), {"HOME": tmp_path, "no_proxy": "*"}
    sh("sh", "-s", "--", "--from", release[1], input=script, env=env)
    assert sh(tmp_path / ".local/bin/trit", "--version").stdout == f"trit {VERSION}\n"
    assert files_in(tmp_path / ".local") > files_in(trit.tree)
    sh("sh", "-s", "--", "--uninstall", input=script, env=env)
    assert files_in(tmp_path / ".local") == set()


@on("windows-x86_64")
def test_the_powershell_script(trit, release, tmp_path):
    """Only on Windows does it change the PATH."""
    (folder, url), prefix = release, tmp_path / "it's [my] tr\u00eft"
    shell = [tool("powershell" if os.name == "nt" else "pwsh"), "-NoProfile", "-ExecutionPolicy", "Bypass"]
    env = {"POWERSHELL_TELEMETRY_OPTOUT": 1, "POWERSHELL_UPDATECHECK": "Off", "PSModulePath": "", "no_proxy": "*"}
    env |= {"HOME": tmp_path, "LOCALAPPDATA": tmp_path}

    def install(*args, **options):
        return sh(*shell, "-File", folder / "install.ps1", "-Prefix", prefix, *args, env=env, **options).stderr

    def on_path():
        return str(prefix / "bin") in sh("reg", "query", r"HKCU\Environment", "/v", "Path", encoding="oem").stdout

    install("-From", url)
    assert files_in(prefix) > files_in(trit.tree) and (os.name != "nt" or on_path())
    assert (prefix / "bin/trit.exe").read_bytes() == trit.program.read_bytes()
    (prefix / "bin/mine").touch()
    install("-From", folder)
    installed = files_in(prefix)

    script = (folder / "install.ps1").read_text()
    (folder / "install.ps1").write_text(
        script.replace(script[script.index("$release = '") :].split("\n")[0], f"$release = '{url}'")
    )
    sh(*shell, "-Command", f"Get-Content -Raw '{folder / 'install.ps1'}' | iex", env=env)
    assert (tmp_path / "Programs/trit/bin/trit.exe").exists()
    sh(*shell, "-File", folder / "install.ps1", "-Uninstall", env=env)
    assert not (tmp_path / "Programs/trit").exists()

    archive = folder / archive_of(trit.target).name
    archive.write_bytes(archive.read_bytes()[:-1])
    assert "damaged" in install("-From", url, status=1)
    assert "Could not get SHA256SUMS" in install("-From", f"{url}/absent", status=1)
    assert files_in(prefix) == installed

    install("-Uninstall")
    assert [path.name for path in files_in(prefix)] == ["mine"] and (os.name != "nt" or not on_path())
