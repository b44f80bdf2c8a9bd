"""The cell in MuJoCo: models, rendering, rollouts and training data."""

import os

# MuJoCo and Mesa read these once, on import. EGL needs no display, and at 128×128 Mesa's
# software renderer is fastest without worker threads.
os.environ.setdefault("MUJOCO_GL", "egl")
os.environ.setdefault("LP_NUM_THREADS", "0")
