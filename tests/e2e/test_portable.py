"""One x86-64 build runs on every x86-64 CPU."""

import platform
import shutil

import pytest

QEMU = shutil.which("qemu-x86_64")


@pytest.mark.release
@pytest.mark.skipif(not QEMU or platform.machine() != "x86_64", reason="needs x86-64 and qemu-x86_64")
@pytest.mark.parametrize("cpu, kernels", [("Nehalem", "scalar"), ("Haswell", "avx2")])
def test_an_older_cpu_meets_no_later_instruction(trit, fixtures, cpu, kernels):
    command = ["run", fixtures / "rotated-v2-PTQ1_0.gguf", "--raw", "one two three", "-n", 3, "--temp", 0]
    native = trit(*command, env={"TRIT_ISA": kernels})
    program, trit.path = trit.path, QEMU
    emulated = trit("-cpu", cpu, program, *command)
    assert f"{kernels} kernels" in emulated.stderr
    assert ("neither AVX2 nor NEON" in emulated.stderr) == (kernels == "scalar")
    assert emulated.stdout == native.stdout
