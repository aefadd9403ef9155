#!/usr/bin/env python3
"""Draw the images of `trit eval quick` into src/tools/eval/assets. Needs Pillow 10.1 or later, and uses its font.

The answers are in quick.jsonl beside them. New images change the suite's SHA-256, so older receipts cannot be compared
with newer ones.
"""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

ASSETS = Path(__file__).resolve().parents[2] / "src" / "tools" / "eval" / "assets"
RED, BLUE, GREEN = "#d62020", "#2050d6", "#1e9e3c"


class Sheet:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), "white")
        self.draw = ImageDraw.Draw(self.image)

    def write(self, x: float, y: float, text: str, size: int, anchor: str = "mm") -> None:
        self.draw.text((x, y), text, "black", ImageFont.load_default(size), anchor)

    def save(self, name: str) -> None:
        small = self.image.quantize(16, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        small.save(ASSETS / name, optimize=True)


def shapes() -> None:
    sheet = Sheet(512, 320)
    sheet.write(256, 48, "HARBOR 58", 44)
    for x in (40, 160, 400):
        sheet.draw.ellipse((x, 110, x + 72, 182), RED)
    sheet.draw.rectangle((280, 110, 352, 182), BLUE)
    for x in (100, 340):
        sheet.draw.polygon([(x, 292), (x + 80, 292), (x + 40, 216)], GREEN)
    sheet.save("shapes.png")


def receipt() -> None:
    sheet = Sheet(384, 416)
    sheet.write(192, 40, "CORNER GROCER", 30)
    sheet.write(192, 78, "Receipt no. 4417", 22)
    rows = [("Bread", "3.40"), ("Apples", "4.15"), ("Coffee", "8.90"), ("TOTAL", "16.45"), ("Cash", "20.00")]
    for i, (item, price) in enumerate([*rows, ("Change", "3.55")]):
        y = 135 + 42 * i + (24 if i >= 3 else 0)
        sheet.write(36, y, item, 26, "lm")
        sheet.write(348, y, price, 26, "rm")
    for y in (104, 252):
        sheet.draw.line((30, y, 354, y), "black", 2)
    sheet.save("receipt.png")


def chart() -> None:
    sheet = Sheet(512, 384)
    sheet.write(270, 30, "Bicycles sold", 28)
    for value in range(0, 51, 10):
        y = 330 - 5 * value
        sheet.draw.line((64, y, 492, y), "#c0c0c0" if value else "black", 2)
        sheet.write(54, y, str(value), 20, "rm")
    for i, (month, value) in enumerate([("March", 20), ("April", 35), ("May", 50), ("June", 10), ("July", 30)]):
        x = 108 + 85 * i
        sheet.draw.rectangle((x - 27, 330 - 5 * value, x + 27, 329), BLUE)
        sheet.write(x, 354, month, 21)
    sheet.save("chart.png")


def text() -> None:
    sheet = Sheet(512, 192)
    sheet.write(256, 70, "The last ferry leaves", 38)
    sheet.write(256, 122, "from pier 26 at noon", 38)
    sheet.save("text.png")


if __name__ == "__main__":
    shapes()
    receipt()
    chart()
    text()
