"""Import of two video files and a calibrated cell as a demonstration."""

from __future__ import annotations

import heapq
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

from mir_cell.camera import CAMERA_NAMES, Camera
from mir_cell.cell import Basket, Cell
from mir_cell.object_serialization import serialize_objects
from mir_demo_capture.demonstration import MAX_DURATION_S, open_demonstration
from mir_demo_capture.rosbag.storage import CELL_METADATA_KEY
from mir_demo_capture.rosbag.writer import BagWriter
from mir_perception.imaging.image_decoding import check_image_size, get_image_size
from mir_perception.imaging.rectification import Rectifier
from mir_utils.atomic_io import atomic_output, require_new
from mir_utils.errors import InputError
from mir_utils.progress import track_progress

_DURATION_TOLERANCE_S = 0.25
_MIN_DECODED_FRACTION = 0.9


class VideoFile:
    """The main video stream of a file.

    Attributes:
        duration_s: measured from the packets, since a container need not state it.
        camera: the given calibration, scaled to the size of the frames.
    """

    def __init__(self, path: Path, camera: Camera, basket: Basket) -> None:
        if not path.is_file():
            raise InputError(f"{path} does not exist. Give the left camera's video, then the right one's.")
        self.path = path
        with self._open_stream() as stream:
            self._period_s = 1 / float(stream.guessed_rate or stream.average_rate or 25)
            declared_duration_s = _get_declared_duration_s(stream)
            self.frame_count, self.duration_s = self._measure_packets(stream)
            self._expected_duration_s = max(declared_duration_s, self.duration_s)
            width, height = stream.codec_context.width, stream.codec_context.height
        try:
            check_image_size(width, height)
        except InputError as error:
            raise InputError(f"The camera of {path}: {error}.") from error
        self._size_px = get_image_size(next(self.read_frames())[1])
        try:
            self.camera = Rectifier(camera, self._size_px, basket).camera
        except InputError as error:
            raise InputError(f"The camera of {path}: {error}.") from error

    def read_frames(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each frame's time since the first, and its BGR pixels as a player shows them.

        Times are the file's timestamps, since phones vary their frame rate.
        """
        time_s, origin_s, shape = -self._period_s, None, None
        with self._open_stream() as stream:
            for frame in stream.container.decode(stream):
                origin_s = frame.time if origin_s is None else origin_s
                stamp_s = -np.inf if frame.time is None else frame.time - origin_s
                time_s = stamp_s if stamp_s > time_s else time_s + self._period_s
                self._check_duration(time_s)
                bgr = np.rot90(frame.to_ndarray(format="bgr24"), round(frame.rotation / 90))
                if bgr.shape != (shape := shape or bgr.shape):
                    raise InputError(f"{self.path} changes its resolution at {time_s:.1f} s. Keep one.")
                yield time_s, np.ascontiguousarray(bgr)
        min_duration_s = _MIN_DECODED_FRACTION * self._expected_duration_s - _DURATION_TOLERANCE_S
        if time_s < 0 or time_s + self._period_s < min_duration_s:
            raise InputError(f"{self.path} is damaged after {max(time_s, 0):.1f} s. Copy it again.")

    @contextmanager
    def _open_stream(self) -> Iterator[Any]:
        try:
            # The whitelist keeps a playlist from opening network addresses.
            with (
                self.path.open("rb") as file,
                av.open(file, options={"protocol_whitelist": "file"}) as container,
            ):
                if (stream := container.streams.best("video")) is None or stream.codec_context is None:
                    raise InputError(f"{self.path} has no video stream that FFmpeg can decode.")
                yield stream
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not a video that FFmpeg reads, or is damaged ({error.strerror}). "
                "Copy it again, or convert it to H.264 in MP4."
            ) from error

    def _measure_packets(self, stream: Any) -> tuple[int, float]:
        """Return the frame count and the duration in seconds, without decoding."""
        count, first_s, last_s, duration_s = 0, np.inf, -np.inf, 0.0
        for packet in stream.container.demux(stream):
            if packet.size and not packet.is_discard:
                count += 1
                if packet.pts is None:
                    duration_s += self._period_s
                else:
                    time_s = float(packet.pts * stream.time_base)
                    first_s, last_s = min(first_s, time_s), max(last_s, time_s)
                    duration_s = last_s - first_s + self._period_s
                self._check_duration(duration_s)
        return count, duration_s

    def _check_duration(self, duration_s: float) -> None:
        if duration_s > MAX_DURATION_S:
            raise InputError(f"{self.path} lasts over the limit of {MAX_DURATION_S} s. Cut it shorter.")


def _get_declared_duration_s(stream: Any) -> float:
    """Return the duration that the file states for `stream`, or 0. That of a container covers audio too."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    container = stream.container
    if len(container.streams) > 1 or not container.duration:
        return 0.0
    return (container.duration - (container.start_time or 0)) / av.time_base


def import_videos(
    paths: tuple[Path, Path],
    cell: Cell,
    output_path: Path,
    manipulator: str | None = None,
    offset_s: float | None = None,
) -> int:
    """Write the interval that both videos cover as a bag of full-size JPEG frames. Return the pair count.

    Args:
        paths: the left and the right camera's video.
        cell: calibrates both cameras. Its layout and the objects of its objects file are stored in the bag.
        offset_s: how long after the left video the right one starts; None if they are synchronized.
    """
    require_new(output_path)
    if (cameras := cell.get_calibrated_cameras()) is None:
        raise InputError("Videos carry no calibration, and the cell file has none. Run `mir calibrate`.")
    objects_data = serialize_objects(cell.load_objects()) if cell.objects else None
    left, right = (VideoFile(path, camera, cell.basket) for path, camera in zip(paths, cameras, strict=True))
    if left.path.samefile(right.path):
        raise InputError(f"{left.path} is given twice. Give the left camera's video, then the right one's.")
    if offset_s is None and abs(left.duration_s - right.duration_s) > _DURATION_TOLERANCE_S:
        raise InputError(
            f"The videos last {left.duration_s:.2f} s and {right.duration_s:.2f} s, and may be out of step. "
            "Give --offset, the seconds by which the right one starts later (0 if they start together)."
        )
    offset_s = offset_s or 0.0
    start_s, end_s = max(offset_s, 0), min(left.duration_s, offset_s + right.duration_s)
    if end_s <= start_s:
        raise InputError(f"With an offset of {offset_s:g} s, the videos do not overlap. Check --offset.")

    frames = heapq.merge(
        ((time_s, 0, bgr) for time_s, bgr in left.read_frames()),
        ((time_s + offset_s, 1, bgr) for time_s, bgr in right.read_frames()),
    )
    start_ns, metadata = time.time_ns(), {CELL_METADATA_KEY: cell.serialize_layout()}
    with atomic_output(output_path) as temporary_path:
        with BagWriter(temporary_path, manipulator, metadata=metadata, objects_data=objects_data) as writer:
            writer.write_calibration((left.camera, right.camera), start_ns)
            for time_s, side, bgr in track_progress(frames, "frames", left.frame_count + right.frame_count):
                if start_s - 1e-4 <= time_s < end_s + _DURATION_TOLERANCE_S:
                    stamp_ns = start_ns + round(max(time_s - start_s, 0) * 1e9)
                    writer.write_frame(CAMERA_NAMES[side], bgr, "jpeg", stamp_ns)
        try:
            return len(open_demonstration(temporary_path, Cell()))
        except InputError as error:
            raise InputError(str(error).replace(str(temporary_path), "the videos")) from error
