"""Imitate a recorded demonstration from Python. docs/library.md is the reference.

    plan = mir.plan_imitation(mir.track_objects(mir.load_demonstration("demos/mine")))
    plan.trajectory.save("trajectory.csv")

Importing this package loads no third-party library. Each name is imported on first use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from mir._gymnasium import register_environment_on_import
from mir_utils.diagnostics import RunWarning
from mir_utils.errors import InputError, JobError, MirError

if TYPE_CHECKING:
    from mir._imitation import ImitationPlan, ObjectTracks, imitate, plan_imitation, track_objects
    from mir._recordings import load_demonstration, score_recording
    from mir_cell.trajectory import Trajectory
    from mir_demo_capture.demonstration import Demonstration

    __version__: str

__all__ = [
    "Demonstration",
    "ImitationPlan",
    "InputError",
    "JobError",
    "MirError",
    "ObjectTracks",
    "RunWarning",
    "Trajectory",
    "imitate",
    "load_demonstration",
    "plan_imitation",
    "score_recording",
    "track_objects",
]
_LAZY_MODULES = {
    "Demonstration": "mir_demo_capture.demonstration",
    "ImitationPlan": "mir._imitation",
    "ObjectTracks": "mir._imitation",
    "Trajectory": "mir_cell.trajectory",
    "imitate": "mir._imitation",
    "load_demonstration": "mir._recordings",
    "plan_imitation": "mir._imitation",
    "score_recording": "mir._recordings",
    "track_objects": "mir._imitation",
}

if not TYPE_CHECKING:  # A type checker would accept every misspelt name.

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("mir")
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'mir' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


register_environment_on_import()
