"""trit away from its checkout: installed, as a .deb, as a tarball, and built from a clone."""

import configparser
import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import puppet
import pytest
from conftest import DATA, ROOT

pytestmark = pytest.mark.release
needs_dpkg = pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's tools")

BUILD = Path(os.environ.get("TRIT", ROOT / "build/trit")).resolve().parent
ANSWER, TIME = "Guten Tag ☂", "It is late."
CALL = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("*.c"))


def sh(*words, env=None, **options):
    """The output of a command that must succeed."""
    env = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(list(map(str, words)), env=env, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{words}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_symlink() or path.is_file()}


@pytest.fixture(scope="module")
def puppets(tmp_path_factory):
    folder, template = tmp_path_factory.mktemp("puppets"), DATA / "templates/qwen2.5.jinja"
    puppet.write(folder / "greeter.gguf", template, ANSWER)
    puppet.write(folder / "caller.gguf", template, CALL, after_tool=TIME)
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and then moved, so that nothing can depend on where."""
    folder = tmp_path_factory.mktemp("installed")
    sh("cmake", "--build", BUILD, "--target", "installable")
    sh("cmake", "--install", BUILD, "--strip", "--prefix", "/opt/trit", env={"DESTDIR": folder})
    return (folder / "opt/trit").rename(folder / "moved")


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.glob("lib*/libtrit.a")).parent


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    def pack(generator, pattern):
        folder = tmp_path_factory.mktemp("packed")
        sh("cmake", "--build", BUILD, "--target", "installable")
        sh("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder)
        return next(folder.glob(pattern))

    return pack


@pytest.fixture
def works(trit, serve, puppets, tmp_path, monkeypatch):
    """works(prefix): the program there runs a model and serves its page, libraries and all."""
    monkeypatch.chdir(tmp_path)

    def check(prefix):
        trit.path, model = str(prefix / "bin/trit"), puppets / "greeter.gguf"
        assert not re.search("RPATH|RUNPATH", sh("readelf", "-d", trit.path))
        assert trit("run", model, "Hi").stdout == f"{ANSWER}\n"
        server = serve(model)
        reply = server.request("POST", "/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]})
        assert reply.json["choices"][0]["message"]["content"] == ANSWER
        assert server.get("/", {"Accept": "text/html"}).text == (ROOT / "web/index.html").read_text()
        assert server.get("/page/main.js").text == (ROOT / "web/main.js").read_text()
        assert "DOMPurify" in server.get("/page/lib/libraries.js").text
        licences = (prefix / "share/doc/trit/copyright").read_text()
        assert (ROOT / "LICENSE").read_text() in licences and server.get("/page/lib/licences.txt").text in licences

    return check


# The library


def test_both_libraries_export_the_header_and_nothing_else(prefix, libdir):
    declared = set(re.findall(r"\b(trit_\w+)\(", sh("cc", "-E", prefix / "include/trit.h")))
    assert "trit_chat_reply" in declared
    for option, name in ("--dynamic", "libtrit.so"), ("--extern-only", "libtrit.a"):
        assert set(re.findall(r"(?m)^\w+ \w (\S+)$", sh("nm", "--defined-only", option, libdir / name))) == declared
    soname = re.search(r"soname: \[(libtrit\.so\.[\d.]+)\]", sh("readelf", "-d", libdir / "libtrit.so"))[1]
    assert (libdir / soname).samefile(libdir / "libtrit.so")


def build_with_pkg_config(prefix, libdir, static, out):
    name = "trit-static" if static else "trit"
    flags = sh("pkg-config", "--cflags", "--libs", name, env={"PKG_CONFIG_PATH": libdir / "pkgconfig"})
    strict = "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    for example in EXAMPLES:
        source = prefix / f"share/doc/trit/examples/{example}.c"
        sh("cc", *strict, source, *shlex.split(flags), f"-Wl,-rpath,{libdir}", "-o", out / example)


def build_with_cmake(prefix, libdir, static, out):
    source = prefix / "share/doc/trit/examples"
    sh("cmake", "-G", "Ninja", "-S", source, "-B", out, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DTRIT_STATIC={static}")
    sh("cmake", "--build", out)


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
@pytest.mark.parametrize("build", [build_with_pkg_config, build_with_cmake], ids=["pkg-config", "cmake"])
def test_the_examples_build_and_run(prefix, libdir, puppets, fixtures, tmp_path, build, static):
    build(prefix, libdir, static, tmp_path)
    assert EXAMPLES == ["chat", "image", "logits", "tools"], "each is run below"
    assert ("libtrit.so" in sh("readelf", "-d", tmp_path / "chat")) != static

    assert sh(tmp_path / "chat", puppets / "greeter.gguf", input="Hi\nAgain\n") == f"{ANSWER}\n" * 2
    assert sh(tmp_path / "tools", puppets / "caller.gguf", "What time is it?") == f"{TIME}\n"
    piece = sh(tmp_path / "logits", puppets / "greeter.gguf", "assistant\n").rstrip("\n").split("\t")[2]
    assert piece and ANSWER.startswith(piece)
    with open(fixtures / "vision/odd-1.png") as picture:  # of random weights, only the shape can be asked
        described = json.loads(sh(tmp_path / "image", fixtures / "vision/hf", stdin=picture, errors="replace"))
    assert {key: type(value) for key, value in described.items()} == {"caption": str, "has_text": bool}


def test_cxx_can_use_it_and_keep_its_own_names(trit, prefix, libdir, tmp_path):
    """pool_new and bytes_free are also names inside the library. The flags are those of `--static`."""
    source = """#include <trit.h>
        #include <cstdio>
        extern "C" { void pool_new() {} void bytes_free() {} }
        int main() { std::printf("trit %s\\n", trit_version()); }"""
    env = {"PKG_CONFIG_PATH": libdir / "pkgconfig"}
    flags = sh("pkg-config", "--static", "--cflags", "--libs", "trit", env=env).replace("-ltrit", "-l:libtrit.a")
    strict = "-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    sh("c++", *strict, "-xc++", "-", *shlex.split(flags), "-o", tmp_path / "program", input=source)
    assert (
        sh(tmp_path / "program")
        == trit("--version").stdout
        == "trit " + sh("pkg-config", "--modversion", "trit", env=env)
    )


def test_shared_use_needs_no_other_development_files(prefix, libdir, tmp_path):
    alone = {"PKG_CONFIG_LIBDIR": libdir / "pkgconfig", "PKG_CONFIG_PATH": ""}
    assert "-ltrit" in sh("pkg-config", "--cflags", "--libs", "trit", env=alone)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nfind_package(trit REQUIRED)\n"
        'find_package(trit QUIET COMPONENTS static)\nmessage(STATUS "static: ${trit_FOUND}")\n'
    )
    said = sh("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}", env=alone)
    assert "static: 0" in said


# The program


def test_installed(prefix, works):
    works(prefix)
    for name in files_in(prefix):
        if name.endswith((".pc", ".cmake", ".service")):
            assert not re.search(f"{re.escape(str(ROOT))}|/opt/trit", (prefix / name).read_text()), name


def test_uninstall_takes_only_what_was_installed(prefix, tmp_path):
    copy = shutil.copytree(prefix, tmp_path / "stage/my prefix", symlinks=True)
    others = {"bin/other", "lib/libtriton.so", "share/man/man1/other.1"}
    for name in others:
        (copy / name).touch()
    sh("make", "-C", ROOT, "uninstall", "PREFIX=/my prefix", f"DESTDIR={tmp_path}/stage")
    assert files_in(copy) == others


def test_the_tarball(pack, prefix, works, tmp_path):
    archive = pack("TGZ", "*.tar.gz")
    sh("tar", "-xf", archive, "-C", tmp_path)
    unpacked = tmp_path / archive.name.removesuffix(".tar.gz")
    assert files_in(unpacked) == files_in(prefix)
    works(unpacked)


@needs_dpkg
def test_the_deb(pack, works, tmp_path):
    deb = pack("DEB", "*.deb")
    sh("dpkg-deb", "--extract", deb, tmp_path / "root")
    usr = tmp_path / "root/usr"
    works(usr)
    assert b".TH TRIT 1" in gzip.decompress((usr / "share/man/man1/trit.1.gz").read_bytes())
    assert (usr / "share/zsh/vendor-completions/_trit").exists()
    assert {line.split()[1] for line in sh("dpkg-deb", "--contents", deb).splitlines()} == {"root/root"}

    depends = {item.split()[0] for item in sh("dpkg-deb", "--field", deb, "Depends").split(",")}
    needed = re.findall(r"NEEDED.*\[(.*)\]", sh("readelf", "-d", usr / "bin/trit"))
    triplet = sh("cc", "-print-multiarch").strip()
    owners = sh("dpkg-query", "--search", *(f"*/lib/{triplet}/{name}" for name in needed))
    assert depends == {line.split(":")[0] for line in owners.splitlines()} | {"ca-certificates"}


def test_the_unit_is_sound_and_its_command_serves(prefix, trit, serve, puppets, tmp_path):
    """systemd only reads the unit here. Its command is then run as it would expand it."""
    text = (prefix / "lib/systemd/system/trit.service").read_text()
    (tmp_path / "trit.service").write_text(text.replace("ExecStart=trit ", f"ExecStart={prefix}/bin/trit "))
    verify = ["systemd-analyze", "verify", "--man=no", tmp_path / "trit.service"]
    checked = subprocess.run(verify, capture_output=True, text=True, check=False)
    assert checked.returncode == 0 and "trit.service" not in checked.stderr, checked.stderr

    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(text)
    env = dict(item.split("=") for item in unit["Service"]["Environment"].replace("%C", str(tmp_path)).split())
    assert env["TRIT_MODEL"] in trit("list").stdout.split()
    values = {"${TRIT_MODEL}": [puppets / "greeter.gguf"], "$TRIT_OPTIONS": ["--alias", "unit"]}
    program, command, *words = [
        part for word in unit["Service"]["ExecStart"].split() for part in values.get(word, [word])
    ]
    trit.path = str(prefix / "bin" / program)
    del trit.env["HOME"]
    assert command == "serve" and serve(*words, env=env).get("/v1/models").json["data"][0]["id"] == "unit"


@pytest.mark.slow
def test_a_clone_builds_with_clang_and_installs(works, tmp_path):
    """The one whole build by clang. The clone is of the working tree, and is gone before trit runs."""
    origin, clone, prefix = tmp_path / "origin.git", tmp_path / "clone", tmp_path / "my prefix"
    git = "git", f"--git-dir={origin}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test"
    sh("git", "init", "--bare", origin)
    sh(*git, "add", "--all")
    sh(*git, "commit", "--no-gpg-sign", "--message=Test")
    sh("git", "clone", origin.as_uri(), clone)

    sh("cmake", "-G", "Ninja", "-B", "build", "-DCMAKE_C_COMPILER=clang", "-DTRIT_WERROR=ON", cwd=clone)
    sh("make", "install", f"PREFIX={prefix}", cwd=clone)
    assert "clang version" in sh("readelf", "-p", ".comment", clone / "build/trit")
    packages = sh("make", "--no-print-directory", "package", cwd=clone).splitlines()
    assert packages and all((clone / name).stat().st_size for name in packages)
    shutil.rmtree(clone)
    works(prefix)
