"""The checks of `mir doctor`. Each failure names its remedy, and nothing moves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from mir_cell.arm import MotionStoppedError
from mir_cell.camera import Cameras
from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_hardware.driver_client import SawyerArm
from mir_perception.encoder import Encoder
from mir_perception.imaging.image_decoding import get_image_error
from mir_perception.imaging.stereo import StereoPair
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.rendering.scene_renderer import SceneRenderer
from mir_utils.errors import InputError

_MIN_RATE_HZ = 9.5
_MAX_LOST_FRACTION = 0.1
_MAX_STAMP_SKEW_S, _MAX_STAMP_AGE_S = 0.05, 0.5
_MAX_TRIANGULATION_ERROR_M = 0.005


@dataclass(frozen=True)
class Finding:
    """The result of one check. The field names are the keys of `mir doctor --json`."""

    check: str
    ok: bool
    text: str


@dataclass(frozen=True, eq=False)
class StreamStatistics:
    """A few seconds of one camera.

    Attributes:
        ages_s: from each frame's stamp to its arrival.
        encoding: `encoding` or `format` of the last message.
    """

    topic: str
    rate_hz: float
    lost_count: int
    ages_s: Sequence[float]
    encoding: str


def check_cell_file(cell: Cell) -> Finding:
    if cell.robot.calibrated and cell.get_calibrated_cameras():
        return Finding("cell file", True, "It is calibrated.")
    return Finding("cell file", False, "It is not calibrated, so the arm will not move. Run `mir calibrate`.")


def check_rendering(cell: Cell) -> Finding:
    try:
        with SceneRenderer(cell, DEFAULT_OBJECTS) as renderer:
            renderer.render_rgb(CANONICAL_CAMERAS[0])
    except InputError as error:
        return Finding("rendering", False, str(error))
    return Finding("rendering", True, "MuJoCo renders the cell.")


def check_robot(cell: Cell) -> Iterator[Finding]:
    try:
        with closing(SawyerArm(cell, timeout_s=1.0)) as arm:
            report = arm.get_report()
    except (MotionStoppedError, InputError) as error:
        yield Finding("robot link", False, str(error))
        return
    yield Finding("robot link", True, f"The driver answers at {cell.robot.address}.")
    for check, fault in (("robot", report["robot_fault"]), ("gripper", report["gripper_fault"])):
        yield Finding(check, not fault, fault[1] if fault else "It reports no fault.")


def check_streams(streams: Sequence[StreamStatistics]) -> Iterator[Finding]:
    """Check each camera's rate and encoding. Stamps are reported, and never fail: pairing has a fallback."""
    for stream in streams:
        text = f"{stream.topic} gives {stream.rate_hz:.1f} Hz, and lost {stream.lost_count} frames."
        if stream.rate_hz >= _MIN_RATE_HZ and stream.lost_count <= _MAX_LOST_FRACTION * len(stream.ages_s):
            yield Finding("camera rate", True, text)
        else:
            remedy = "A run needs a steady 10 Hz: shorten the exposure, or use a separate USB controller."
            yield Finding("camera rate", False, f"{text} {remedy}")
        text = f"{stream.topic} is {stream.encoding}."
        if stream.encoding.startswith("mono"):
            remedy = (
                "MIR needs colour. pylon falls back to mono8 if the camera lacks image_encoding: "
                "choose one from the list that the driver logs, and set startup_user_set."
            )
            yield Finding("camera encoding", False, f"{text} {remedy}")
        else:
            yield Finding("camera encoding", True, text)
    left_s, right_s = (float(np.median(stream.ages_s)) for stream in streams)
    text = f"Frames arrive {left_s:.3f} and {right_s:.3f} s after their stamps."
    if abs(left_s - right_s) > _MAX_STAMP_SKEW_S or max(abs(left_s), abs(right_s)) > _MAX_STAMP_AGE_S:
        text += " The stamps are implausible, so frames are paired by their arrival."
    yield Finding("camera clocks", True, text)


def check_images(pairs: Sequence[StereoPair], cameras: Cameras, cell: Cell, encoder: Encoder) -> Finding:
    """Check that the images are usable, and that the objects in them triangulate under `cameras`."""
    for side, image in zip(("left", "right"), pairs[-1].images, strict=True):
        if error_message := get_image_error(image):
            return Finding("pictures", False, f"The {side} camera: {error_message}.")
    try:
        observation = observe_objects(pairs, cameras, cell.load_objects(), cell.basket, encoder)
    except InputError as error:
        return Finding("calibration", False, str(error))
    text = f"The triangulation error is {1000 * observation.ray_gap_m:.1f} mm."
    if not observation.ray_gap_m < _MAX_TRIANGULATION_ERROR_M:
        return Finding("calibration", False, f"{text} A camera has moved. Run `mir calibrate`.")
    if warnings := observation.list_quality_errors():
        return Finding("calibration", False, " ".join(warnings))
    return Finding("calibration", True, text)


def diagnose_images(
    pairs: Sequence[StereoPair],
    swapped_pairs: Sequence[StereoPair],
    cameras: Cameras,
    cell: Cell,
    encoder: Encoder,
) -> Finding:
    """As `check_images`, but report swapped devices if the check passes only on `swapped_pairs`.

    Args:
        swapped_pairs: the same frames, each rectified with the other camera's calibration.
    """
    finding = check_images(pairs, cameras, cell, encoder)
    if not finding.ok and swapped_pairs and check_images(swapped_pairs, cameras, cell, encoder).ok:
        return Finding(
            "calibration",
            False,
            "The left and right cameras are swapped, as /dev/videoN can be after a boot. "
            "Start the driver with their /dev/v4l/by-path names.",
        )
    return finding
