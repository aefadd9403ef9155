"""packaging/install/install.sh, against a release of small stand-ins on loopback."""

import functools
import hashlib
import io
import os
import platform
import subprocess
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import ROOT

pytestmark = pytest.mark.release

HERE = f"linux-{platform.machine()}"
SCRIPT = (ROOT / "packaging/install/install.sh").read_text()


class Release:
    def __init__(self, folder, url):
        self.folder, self.url, self.home = folder, url, folder / "my home"
        self.prefix = self.home / ".local"

    def publish(self, version, *files, status=0, target=HERE):
        name = f"trit-{version}-{target}"
        self.archive = self.folder / f"{name}.tar.gz"
        with tarfile.open(self.archive, "w:gz") as archive:
            for file in ("bin/trit", *files):
                data = f"#!/bin/sh\necho trit {version}\nexit {status}\n".encode()
                entry = tarfile.TarInfo(f"{name}/{file}")
                entry.size, entry.mode = len(data), 0o755
                archive.addfile(entry, io.BytesIO(data))
        digest = hashlib.sha256(self.archive.read_bytes()).hexdigest()
        (self.folder / "SHA256SUMS").write_text(f"{'0' * 64}  install.sh\r\n{digest}  {self.archive.name}\r\n")

    def run(self, *args, script=SCRIPT, status=0):
        """As `curl | sh` runs it."""
        env = {"PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}", "HOME": str(self.home)}
        done = subprocess.run(
            ["sh", "-s", "--", *args], input=script, env=env, capture_output=True, text=True, cwd=self.folder
        )
        assert status in (None, done.returncode), done.stderr
        return done.stderr

    def installed(self):
        return {
            str(path.relative_to(self.prefix)): path.read_text() for path in self.prefix.rglob("*") if path.is_file()
        }

    def pretend(self, name, script):
        (self.folder / "bin").mkdir(exist_ok=True)
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)


@pytest.fixture
def release(tmp_path):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Release(tmp_path, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_install_upgrade_and_uninstall(release):
    release.publish("1.0", "lib/old.so", "share/doc/trit/docs/a page.md")
    said = release.run("--from", release.url)
    assert "Installed trit 1.0" in said and f'export PATH="{release.prefix}/bin:$PATH"' in said
    (release.prefix / "bin/mine").write_text("kept")

    release.publish("1.1", "lib/new.so")
    release.run("--from", str(release.folder))
    assert release.installed().keys() == {"bin/mine", "bin/trit", "lib/new.so", "share/doc/trit/installed-files"}
    assert subprocess.check_output([release.prefix / "bin/trit"]) == b"trit 1.1\n"

    release.run("--uninstall")
    assert release.installed() == {"bin/mine": "kept"} and not (release.prefix / "share/doc/trit").exists()
    assert "installed nothing" in release.run("--uninstall", status=1)


@pytest.mark.parametrize("fault", ["damaged", "could not get", "cannot run", "lists no archive"])
def test_a_failed_upgrade_changes_nothing(release, fault):
    release.publish("1.0")
    release.run("--from", release.url)
    before = release.installed()
    release.publish("1.1", **{"cannot run": {"status": 1}, "lists no archive": {"target": "other"}}.get(fault, {}))
    if fault == "damaged":
        release.archive.write_bytes(release.archive.read_bytes() + b"\0")
    if fault == "could not get":
        release.archive.unlink()
    assert fault in release.run("--from", release.url, status=1)
    assert release.installed() == before


def test_a_script_that_was_cut_off_does_nothing(release):
    release.publish("1.0")
    for end in range(len(SCRIPT) - 20, len(SCRIPT) - 1):
        release.run("--from", release.url, "--prefix", "elsewhere", script=SCRIPT[:end], status=None)
    assert not release.home.exists() and not (release.folder / "elsewhere").exists()


@pytest.mark.parametrize(("silicon", "status"), [(1, 0), (0, 1)])
def test_a_mac_is_known_by_its_processor(release, silicon, status):
    release.publish("1.0", target="macos-arm64")
    release.pretend("uname", "case $1 in -m) echo x86_64 ;; *) echo Darwin ;; esac")
    release.pretend("sysctl", f"echo {silicon}")
    assert ("no archive for Darwin" in release.run("--from", release.url, status=status)) == (not silicon)


def test_wrong_usage(release):
    assert "--from" in release.run(status=1)
    for args in (["--prefix"], ["--prefix", ""], ["--what"]):
        assert "usage" in release.run(*args, status=2)
