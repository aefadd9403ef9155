"""Makes trit's wheel. pip calls the two hooks to build one from the source; `make dist` runs this
file to pack a tree that zig built:

    backend.py INSTALLED-TREE PLATFORM-TAG OUTPUT-FOLDER
"""

import base64
import hashlib
import io
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = re.findall(r"project\(trit VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text("utf-8"))[0]
NAME = f"trit-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.1
Name: trit
Version: {VERSION}
Summary: A runtime for 1-bit and ternary language models
License: MIT
Requires-Python: >=3.9
Description-Content-Type: text/markdown

{(ROOT / "docs/python.md").read_text("utf-8")}"""


def wheel_contents(tree: Path, tag: str) -> dict[str, bytes]:
    """The files of a wheel, but for its record."""
    (program,) = [*tree.glob("bin/trit"), *tree.glob("bin/trit.exe")]
    (library,) = [*tree.glob("lib*/libtrit.so"), *tree.glob("lib/libtrit.dylib"), *tree.glob("bin/trit.dll")]
    documents = tree / "share/doc/trit"
    paths = {f"trit/{path.name}": path for path in [*(ROOT / "python/trit").glob("*.py"), library]}
    paths["trit/py.typed"] = ROOT / "python/trit/py.typed"
    paths[f"{NAME}.data/scripts/{program.name}"] = program
    for path in [documents / "copyright", *documents.glob("licences/*")]:
        paths[f"{NAME}.dist-info/licenses/{path.name}"] = path
    contents = {name: paths[name].read_bytes() for name in sorted(paths)}
    contents[f"{NAME}.dist-info/METADATA"] = METADATA.encode()
    contents[f"{NAME}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: trit\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    return contents


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def write_wheel(tree: Path, platform: str, folder: Path) -> Path:
    """Packs an installed tree. The module uses ctypes, so one wheel serves every version of Python."""
    tag, record = f"py3-none-{platform}", f"{NAME}.dist-info/RECORD"
    contents = wheel_contents(tree, tag)
    contents[record] = ("".join(record_line(*item) for item in contents.items()) + f"{record},,\n").encode()
    path = folder / f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if "/scripts/" in name else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """Builds as `make install` does, against this system's libraries."""
    if os.name == "nt":
        raise SystemExit("trit's source does not build on Windows; install a wheel that `make dist` made")
    with tempfile.TemporaryDirectory() as tree:
        if subprocess.call([ROOT / "scripts/install.sh"], env=os.environ | {"PREFIX": tree, "DESTDIR": ""}):
            raise SystemExit("trit could not be built, for the reason above")
        platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
        return write_wheel(Path(tree), platform, Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Packs the files that git tracks."""
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]
    path = Path(sdist_directory) / f"{NAME}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for name in tracked:
            archive.add(ROOT / name, f"{NAME}/{name}")
        entry = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        entry.size = len(METADATA.encode())
        archive.addfile(entry, io.BytesIO(METADATA.encode()))
    return path.name


if __name__ == "__main__":
    write_wheel(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
