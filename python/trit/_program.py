"""The `trit` program of the same wheel. The library has no catalog and downloads nothing, so names
are the program's job."""

from __future__ import annotations

import importlib.metadata
import os
import pathlib
import shutil
import subprocess

from ._types import Error


def program() -> str | None:
    """Its path. `pip install --target` moves it from where the wheel's record says."""
    name = "trit.exe" if os.name == "nt" else "trit"
    packages = pathlib.Path(__file__).parents[1]
    wheels = importlib.metadata.distributions(name="trit", path=[str(packages)])
    recorded = [str(file.locate()) for wheel in wheels for file in wheel.files or () if file.name == name]
    return next(filter(os.path.isfile, [*recorded, str(packages / "bin" / name)]), None) or shutil.which(name)


def probe_cache() -> str:
    """The folder in which the program keeps its timings of this machine's devices."""
    usual = os.environ.get("LOCALAPPDATA") if os.name == "nt" else None
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or usual or os.path.expanduser("~/.cache"), "trit", "devices")


def pull(name: str) -> str:
    """Downloads a model as `trit pull` does, unless it is there already, and returns its path.
    Progress and the reason for a failure go to standard error."""
    if not (path := program()):
        raise Error(f"{name}: the trit program, which downloads models, was not found", "not_found")
    done = subprocess.run([path, "pull", "--", name], stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise Error(f"{name}: not a file, and `trit pull` could not get it", "not_found")
    return os.fsdecode(done.stdout.splitlines()[0])  # Those of any sidecars follow.
