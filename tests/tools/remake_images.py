#!/usr/bin/env python3
"""Remake tests/data/images. Needs numpy, Pillow, transformers and libheif's heif-enc.

Each file under good/ has Pillow's reading of it beside it, as NAME.ppm. Each line of fitted.txt gives a size and
limits in tokens, then the size and the SHA-256 of what Qwen's processor makes of pattern() at that size.
"""

import hashlib
import io
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import synth
from packing import Array
from PIL import Image, ImageOps
from transformers import Qwen2VLImageProcessorPil
from vision_fixture import picture, png_chunk

OUT = synth.DATA / "images"
WIDTH, HEIGHT = 27, 19
FITS = [
    (150, 100, 64, 1024),
    (203, 371, 64, 1024),
    (1280, 720, 64, 1024),  # a tie, which goes to the even side
    (272, 336, 64, 1024),  # two ties
    (1921, 1081, 64, 1024),
    (1001, 333, 64, 256),
    (777, 1235, 4, 16),
    (320, 224, 64, 1024),
    (320, 231, 64, 1024),
    (1, 1, 64, 1024),
    (7, 3, 4, 1024),
    (1999, 11, 64, 1024),
    (13, 1207, 64, 1024),
]


def saved(image: Any, kind: str, **options: Any) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def exif(orientation: int, endian: str = "<") -> bytes:
    tags = Image.Exif()
    tags.endian, tags[0x010F], tags[0x0112] = endian, "camera", orientation
    return bytes(tags.tobytes())


def raw_png(samples: Array, colour: int, interlaced: bool = False, trailer: bytes = b"") -> bytes:
    """For what Pillow reads but does not write."""
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    parts = [samples[y::dy, x::dx] for x, y, dx, dy in passes] if interlaced else [samples]
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for part in parts for row in part))
    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8 * samples.itemsize, colour, 0, 0, interlaced)
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", pixels) + trailer + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def jpegs(rgb: Any) -> Iterator[tuple[str, bytes]]:
    yield "baseline.jpg", saved(rgb, "JPEG")
    yield "progressive.jpg", saved(rgb, "JPEG", progressive=True, subsampling=0)
    yield "grey.jpg", saved(rgb.convert("L"), "JPEG")
    inks = Image.merge("CMYK", [*rgb.split(), rgb.convert("L").transpose(Image.Transpose.ROTATE_180)])
    yield "cmyk.jpg", saved(inks, "JPEG")
    for orientation in range(2, 9):
        yield f"turned-{orientation}.jpg", saved(rgb, "JPEG", exif=exif(orientation, "<>"[orientation % 2]))
    yield "two-pictures.jpg", saved(rgb, "MPO", save_all=True, append_images=[ImageOps.invert(rgb)])


def pngs(rgb: Any, rgba: Any) -> Iterator[tuple[str, bytes]]:
    deep = (np.asarray(rgba).astype(np.uint16) * 256 + 201).astype(">u2")
    yield "plain.png", saved(rgb, "PNG")
    yield "alpha.png", saved(rgba, "PNG")
    yield "grey-alpha.png", saved(rgba.convert("LA"), "PNG")
    yield "one-bit.png", saved(rgb.convert("1"), "PNG")
    yield "palette.png", saved(rgb.quantize(16), "PNG", bits=4)
    yield "palette-alpha.png", saved(rgba.quantize(40), "PNG")
    yield "colour-key.png", saved(rgb, "PNG", transparency=rgb.getpixel((3, 2)))
    yield "deep.png", raw_png(deep[..., :3], 2)
    yield "deep-alpha.png", raw_png(deep, 6)
    yield "deep-grey.png", raw_png(deep[..., 0], 0)
    yield "interlaced.png", raw_png(np.asarray(rgb), 2, interlaced=True)
    yield "turned.png", saved(rgb, "PNG", exif=exif(6))
    yield "turned-late.png", raw_png(np.asarray(rgb), 2, trailer=png_chunk(b"eXIf", exif(8)[6:]))
    yield "animated.png", saved(rgb, "PNG", save_all=True, append_images=[ImageOps.invert(rgb)])


def webps_and_gifs(rgb: Any, rgba: Any) -> Iterator[tuple[str, bytes]]:
    inset = Image.new("RGBA", rgb.size)
    inset.paste(rgb.crop((0, 0, 12, 8)), (6, 4))
    yield "lossy.webp", saved(rgb, "WEBP")
    yield "lossy-alpha.webp", saved(rgba, "WEBP")
    yield "lossless-alpha.webp", saved(rgba, "WEBP", lossless=True)
    yield "turned.webp", saved(rgb, "WEBP", lossless=True, exif=exif(6))
    yield "animated.webp", saved(inset, "WEBP", lossless=True, save_all=True, append_images=[rgba])
    yield "plain.gif", saved(rgb.quantize(32), "GIF", interlace=False)
    yield "interlaced.gif", saved(rgb.quantize(32), "GIF", interlace=True, comment="a comment")
    yield "animated.gif", saved(inset, "GIF", save_all=True, append_images=[rgb], loop=0)


def as_seen(data: bytes) -> Any:
    image: Any = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode == "I;16":  # which convert() would clip, not scale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGB", image.size, "white")
    white.paste(image.convert("RGBA"), mask=image.convert("RGBA"))
    return white


def pattern(width: int, height: int) -> Array:
    """As in test_fit.c: noise among hard edges, at which the filter overshoots."""
    y, x, c = np.mgrid[:height, :width, :3]
    return np.where((x // 7 + y // 5) % 3 == c, 255, (x * x + 3 * x * y + 7 * y + 50 * c) % 251 * (y // 9 % 2))


def fitted(width: int, height: int, least: int, most: int) -> str:
    processor = Qwen2VLImageProcessorPil(
        size={"shortest_edge": 1024 * least, "longest_edge": 1024 * most},
        patch_size=16,
        image_mean=[0.5] * 3,
        image_std=[0.5] * 3,
    )
    result = processor([Image.fromarray(pattern(width, height).astype(np.uint8))], return_tensors="np")
    _, rows, columns = result["image_grid_thw"][0]
    patches = result["pixel_values"].reshape(rows // 2, columns // 2, 2, 2, 3, 2, 16, 16)[:, :, :, :, :, 0]
    pixels = np.rint((patches.transpose(0, 2, 5, 1, 3, 6, 4) + 1) * 127.5).astype(np.uint8)
    return (
        f"{width} {height} {least} {most} {16 * columns} {16 * rows} {hashlib.sha256(pixels.tobytes()).hexdigest()}\n"
    )


def write_heics() -> None:
    """Each shows 96 by 64 pixels: red and green above blue and white."""
    corners = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], np.uint8)
    rgb = Image.fromarray(corners.repeat(32, 0).repeat(48, 1))
    clear = rgb.convert("RGBA")
    clear.paste((0, 0, 0, 0), (48, 32, 96, 64))
    exif = Image.Exif()
    exif[0x0112] = 6
    sources = {
        "plain.png": saved(rgb, "PNG"),
        "clear.png": saved(clear, "PNG"),
        "turned.jpg": saved(rgb.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=100),
    }
    (OUT / "heic").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, data in sources.items():
            source = Path(folder, name)
            source.write_bytes(data)
            subprocess.run(["heif-enc", "-q", "90", "-o", OUT / "heic" / f"{source.stem}.heic", source], check=True)
    # A phone states the turn both in EXIF and in an irot box, which this encoder does not write. The box of bit
    # depths, which a decoder can do without, becomes one: three quarter turns anticlockwise.
    turned = OUT / "heic" / "turned.heic"
    turned.write_bytes(turned.read_bytes().replace(b"pixi\0", b"irot\3"))


def main() -> None:
    rgb = Image.fromarray(picture(WIDTH, HEIGHT))
    alpha = np.clip(np.arange(WIDTH * HEIGHT) - 100, 0, 255).reshape(HEIGHT, WIDTH).astype(np.uint8)
    rgba = Image.merge("RGBA", [*rgb.split(), Image.fromarray(alpha)])
    for folder in ("good", "foreign"):
        (OUT / folder).mkdir(parents=True, exist_ok=True)
    for name, data in [*jpegs(rgb), *pngs(rgb, rgba), *webps_and_gifs(rgb, rgba)]:
        (OUT / "good" / name).write_bytes(data)
        as_seen(data).save(OUT / "good" / f"{name}.ppm")
    for kind in ("AVIF", "BMP", "TIFF"):
        (OUT / "foreign" / kind).write_bytes(saved(rgb.resize((4, 4)), kind))
    write_heics()
    (OUT / "fitted.txt").write_text("".join(fitted(*case) for case in FITS))


if __name__ == "__main__":
    main()
