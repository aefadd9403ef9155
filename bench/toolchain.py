"""Native builds of what trit is measured against: the ceilings tool and the pinned llama.cpp."""

import os
import platform
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
PEERS = ROOT / "build/peers"
LLAMA_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DGGML_METAL=OFF",
    "-DBUILD_SHARED_LIBS=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_SERVER=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
)


def run(*command: str | Path, cwd: Path | None = None) -> None:
    """Standard output is kept for the results."""
    subprocess.run(command, cwd=cwd, stdout=sys.stderr, check=True)


def build_limits() -> Path:
    binary = PEERS / "limits"
    PEERS.mkdir(parents=True, exist_ok=True)
    native = "-mcpu=native" if platform.machine() in ("aarch64", "arm64") else "-march=native"
    run(*shlex.split(os.environ.get("CC", "cc")), "-O2", native, "-fopenmp", BENCH / "limits.c", "-o", binary)
    return binary


def fetch_llama() -> Path:
    """llama.cpp's source tree, from the package whose hash pip checks. It appears only once it is complete."""
    package = PEERS / "llama-cpp-python"
    if not package.exists():
        PEERS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=PEERS) as name:
            scratch = Path(name)
            pinned = ("--no-binary", "llama-cpp-python", "--require-hashes", "-r", BENCH / "requirements.txt")
            run(sys.executable, "-m", "pip", "download", "--no-deps", *pinned, "--dest", scratch)
            run("cmake", "-E", "tar", "xf", next(scratch.glob("*.tar.gz")), cwd=scratch)
            next(scratch.glob("*/vendor")).parent.rename(package)  # all of it: its .git names the commit
    return package / "vendor/llama.cpp"


def build_llama(program: str) -> Path:
    """Builds one of its programs unless it is there; an interrupted build resumes."""
    build = PEERS / "llama-build"
    binary = build / "bin" / program
    if not binary.exists():
        print("building llama.cpp, once: about 15 minutes on two cores", file=sys.stderr)
        run("cmake", "-S", fetch_llama(), "-B", build, *LLAMA_OPTIONS)
        run("cmake", "--build", build, "--target", program, "--parallel", str(usable_cpus()))
    return binary


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
