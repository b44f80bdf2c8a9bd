"""What camera faults mean for the tracks of a recording."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mir_perception.scene_check.image_monitor import CameraFault
from mir_perception.tracking.quality_checks import TrackChecks
from mir_perception.tracking.support_relations import MOVED_M
from mir_utils.diagnostics import RunWarning

_LEAD_TIME_S = 0.5


def apply_camera_faults(
    checks: TrackChecks, faults: Sequence[CameraFault], time_s: np.ndarray, positions_m: np.ndarray
) -> TrackChecks:
    """Return `checks` with the faults as doubts, in place of the other doubts, which they probably caused.

    A dark interval that ends, or a freeze of both cameras, is only a warning if no object (axis 1 of
    `positions_m`) moves just before it or across it.
    """
    quality_errors, warnings = [], []
    for fault in faults:
        is_interruption = (
            fault.end_s is not None if fault.code == "camera_dark" else fault.camera_name is None
        )
        if is_interruption and not checks.quality_errors:
            indices = np.searchsorted(time_s, [fault.start_s - _LEAD_TIME_S, fault.end_s or np.inf])
            before_m, after_m = positions_m[indices.clip(0, len(time_s) - 1)]
            if np.linalg.norm(after_m - before_m, axis=1).max() < MOVED_M:
                warnings.append(RunWarning(fault.code, f"{fault.message} Nothing is assumed to move then."))
                continue
        quality_errors.append(fault.message)
    if quality_errors:
        return replace(checks, fit_errors=(), quality_errors=tuple(quality_errors))
    return replace(checks, warnings=(*checks.warnings, *warnings))
