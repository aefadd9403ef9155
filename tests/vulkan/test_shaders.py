"""What compilers make of the shaders, where lavapipe cannot show it. CMake sets the environment."""

import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

SHADERS = Path(__file__).parents[2] / "src/compute/gpu/vulkan/shaders"


def compile_shader(path, *options):
    command = [os.environ["GLSLC"], *os.environ["GLSL_FLAGS"].split(), *options, path, "-o", "-"]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def to_metal(path, *options):
    command = ["spirv-cross", "--msl", "--msl-version", "30000", "-"]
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

    @unittest.skipUnless(shutil.which("spirv-cross"), "spirv-cross is not installed")
    def test_metal_gets_no_unoptimised_arithmetic(self):
        self.assertIn(b"optnone", to_metal(SHADERS / "product_few.comp").stdout)
        for path in SHADERS.glob("*.comp"):
            with self.subTest(path.name):
                metal = to_metal(path, *os.environ["GLSL_METAL_FLAGS"].split())
                if b"No backing variable for atomic" in metal.stderr:
                    # SPIRV-Cross learnt atomics through an address in March 2024.
                    self.assertIn(path.stem, ("attention_store", "delta_net"))
                else:
                    self.assertIn(b"kernel void", metal.stdout, metal.stderr)
                    self.assertNotIn(b"optnone", metal.stdout)


if __name__ == "__main__":
    unittest.main()
