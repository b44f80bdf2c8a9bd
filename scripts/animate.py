"""Write the README's animation: a rendered demonstration beside its imitation.

Usage: python scripts/animate.py [TASK [SEED]], with a task of `mir demo --task`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mir_cell.cell import Cell
from mir_demo_capture.demonstration import open_demonstration
from mir_tracking_agent.example_demonstration import write_example
from mir_tracking_agent.pipeline import attempt_imitation
from mir_tracking_agent.pipeline_types import Options

PERIOD_S = 0.1
VIEW_PX = 192

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("task", nargs="?", default="onto")
parser.add_argument("seed", nargs="?", type=int, default=3)
parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "demo.webp")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as directory:
    write_example(bag := Path(directory, "bag"), Cell(), seed=arguments.seed, task=arguments.task)
    imitation = attempt_imitation(open_demonstration(bag, Cell()), Options())
if not (imitation.rendering and imitation.progress):
    raise SystemExit(imitation.reason)

rendering, pairs = imitation.rendering, imitation.tracked.frames
clock_s = imitation.progress.align_times_s(np.array([pair.time_s for pair in pairs]), rendering.time_s[-1])
frames = []
for time_s in np.arange(0, rendering.time_s[-1], PERIOD_S):
    views = [
        *pairs[clock_s.searchsorted(time_s)].images,
        *rendering.images[rendering.time_s.searchsorted(time_s)],
    ]
    frames.append(frame := Image.fromarray(np.hstack(views)).resize((len(views) * VIEW_PX, VIEW_PX)))
    for left_px, caption in ((0, "demonstration (rendered)"), (2 * VIEW_PX, "imitation (simulated)")):
        ImageDraw.Draw(frame).text((left_px + 6, VIEW_PX - 20), caption, "white", font_size=14)
frames[0].save(
    arguments.out, save_all=True, append_images=frames[1:], duration=round(1000 * PERIOD_S), loop=0
)
