"""What compilers make of the shaders, where lavapipe cannot show it. CMake sets the environment."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHADERS = ROOT / "src/compute/gpu/vulkan/shaders"
SPIRV_CROSS = ROOT / "build/spirv-cross/spirv-cross"


def compile_shader(path, *options):
    command = [os.environ["GLSLC"], *os.environ["GLSL_FLAGS"].split(), *options, path, "-o", "-"]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def to_metal(path, *options):
    command = [SPIRV_CROSS, "--msl", "--msl-version", "30000", "-"]
    return subprocess.run(command, input=compile_shader(path, *options), capture_output=True)


class Shaders(unittest.TestCase):
    def test_no_arithmetic_of_the_products_may_be_fused(self):
        """A driver that may fuse does so differently in the two kernels. lavapipe never fuses."""
        for name in ("product_few.comp", "product_tiled.comp"):
            for options in ([], ["-DDOT_PRODUCT"]):
                text = compile_shader(SHADERS / name, "-S", *options).decode()
                results = set(re.findall(r"(%\w+) = Op(?:FAdd|FSub|FMul|VectorTimesScalar) ", text))
                guarded = set(re.findall(r"OpDecorate (%\w+) NoContraction", text))
                self.assertTrue(results, name)
                self.assertEqual(len(results - guarded), 0, name)

    @unittest.skipUnless(SPIRV_CROSS.exists(), "scripts/spirv-cross.sh has not run")
    def test_every_shader_translates_to_metal_with_no_unoptimised_arithmetic(self):
        self.assertIn(b"optnone", to_metal(SHADERS / "product_few.comp").stdout)
        variants = [(name, "-DDOT_PRODUCT") for name in ("product_few", "product_tiled")]
        variants += [(name, "-DSUBGROUPS") for name in ("prepare", "attention_merge")]
        cases = [(path,) for path in SHADERS.glob("*.comp")] + [(SHADERS / f"{n}.comp", flag) for n, flag in variants]
        for path, *options in cases:
            with self.subTest(path.name, options=options):
                metal = to_metal(path, *options, *os.environ["GLSL_METAL_FLAGS"].split())
                self.assertIn(b"kernel void", metal.stdout, metal.stderr)
                self.assertNotIn(b"optnone", metal.stdout)


if __name__ == "__main__":
    unittest.main()
