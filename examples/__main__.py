"""Draws the manual's pictures: `python -m examples` runs every example, and puts what they draw in docs/img."""

import runpy
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt

from steadfit.cli.app import run

EXAMPLES = Path(__file__).resolve().parent


def draw_all(folder):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        run(["demo", "--plot", "demo.png"])
        for script in sorted(EXAMPLES.glob("[a-z]*.py")):
            print(f"\n{script.name}")
            runpy.run_path(str(script))
            plt.close("all")
        for picture in Path().glob("*.png"):
            shutil.copy(picture, folder)


if __name__ == "__main__":
    draw_all(EXAMPLES.parent / "docs" / "img")
