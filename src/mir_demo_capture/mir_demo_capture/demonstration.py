"""A recorded demonstration, as a stream of stereo pairs."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from mir_cell.camera import Camera, Cameras
from mir_cell.cell import Basket, Cell
from mir_cell.object_set import ObjectSet
from mir_demo_capture.calibration import format_camera_error, load_cameras, name_camera_in_errors
from mir_demo_capture.recorded_cell import restore_cell
from mir_demo_capture.rosbag.index import BagIndex, ImageStream, scan_bag
from mir_demo_capture.rosbag.reader import Bag
from mir_demo_capture.rosbag.serialization import deserialize_message
from mir_demo_capture.rosbag.storage import READ_ALL, Message
from mir_demo_capture.timeline import Timeline
from mir_perception.imaging.image_decoding import (
    DamagedImageError,
    decode_image,
    get_image_error,
    get_image_size,
)
from mir_perception.imaging.rectification import Rectifier
from mir_perception.imaging.stereo import StereoPair
from mir_utils.errors import InputError

MAX_DURATION_S = 1200
MAX_FRAMES = 61 * MAX_DURATION_S
_MAX_UNUSABLE_S = 2.0  # Longer than auto-exposure takes to settle, or a sleeve to pass a lens.
_MAX_OUTAGE_S = 1.5
_OUTAGE_REMEDY = "Record again, or cut that part off with `mir demos trim`."


class Demonstration:
    """Two cameras' frames in a bag. The constructor reads the headers and the first usable pair.

    Attributes:
        cell: the given cell, completed by the layout and the objects that the bag stores.
        cameras: the calibration of the rectified views that `pairs` yields.
        source_cameras: the calibration of the recorded images.
        start_ns: the stamp of the first usable pair's left frame.
        skipped_s: the time of that pair on the `timeline`.
        manipulator: the bag's label, if any. It groups tables, and is never an input of imitation.
        simulated: whether the frames were rendered, if the bag says.
    """

    def __init__(self, index: BagIndex, cell: Cell) -> None:
        self.bag_index = index
        self.path = index.bag.path
        self.manipulator, self.simulated = index.manipulator, index.simulated
        self.cell = cell = restore_cell(index.bag, cell)
        self.timeline = Timeline(index, cell)
        self._check_timing()

        streams = self.timeline.streams
        self._readers = [
            _FrameReader(index, stream, camera, cell.basket)
            for stream, camera in zip(streams, load_cameras(index, streams, cell), strict=True)
        ]
        self.skipped_s = next(self._read_usable_pairs())[0]
        self.start_ns = self.timeline.start_ns + round(self.skipped_s * 1e9)
        left, right = (reader.rectifier for reader in self._readers)
        assert left and right
        self.cameras: Cameras = (left.view, right.view)
        self.source_cameras: Cameras = (left.camera, right.camera)

    def __len__(self) -> int:
        """Return the number of pairs, including any that turn out to be unusable."""
        return len(self.timeline.indices)

    @property
    def duration_s(self) -> float:
        return self.timeline.duration_s - self.skipped_s

    @cached_property
    def objects(self) -> ObjectSet:
        """Those of the given cell's objects file, else those that the bag stores, else the default cubes."""
        return self.cell.load_objects()

    def pairs(self) -> Iterator[StereoPair]:
        """Decode and yield the rectified pairs one at a time, skipping corrupt and blank frames.

        Raises:
            InputError: over half of the pairs are unusable, or all of them for over 2 s.
        """
        for time_s, images in self._read_usable_pairs():
            yield StereoPair(time_s - self.skipped_s, images)

    def _read_usable_pairs(self) -> Iterator[tuple[float, np.ndarray]]:
        frames = (
            reader.read_frames(indices.tolist())
            for reader, indices in zip(self._readers, self.timeline.indices.T, strict=True)
        )
        unusable_count, last_usable_s = 0, 0.0
        for time_s, left, right in zip(self.timeline.pair_times_s.tolist(), *frames, strict=True):
            error = left if isinstance(left, InputError) else right
            if not isinstance(error, InputError):
                last_usable_s = time_s
                yield time_s, np.stack([left, right])
                continue
            unusable_count += 1
            if unusable_count * 2 > len(self) or time_s - last_usable_s > _MAX_UNUSABLE_S:
                raise error

    def _check_timing(self) -> None:
        timeline = self.timeline
        if timeline.duration_s > MAX_DURATION_S:
            raise InputError(
                f"{self.path} lasts {timeline.duration_s:.0f} s, and the limit is {MAX_DURATION_S} s. "
                "Cut the demonstration out with `mir demos trim`."
            )
        # The remaining pairs could look like a complete demonstration of another task.
        if outage := timeline.find_camera_outage(_MAX_OUTAGE_S):
            side, start_s, end_s = outage
            raise InputError(
                f"Camera {timeline.streams[side].topic.name} in {self.path} is silent from "
                f"{start_s:.1f} s to {end_s:.1f} s. {_OUTAGE_REMEDY}"
            )
        if gap := timeline.find_pair_gap(_MAX_OUTAGE_S):
            raise InputError(
                f"Both cameras in {self.path} are silent, or give no simultaneous frames, from "
                f"{gap[0]:.1f} s to {gap[1]:.1f} s. The limit for a gap is {_MAX_OUTAGE_S} s. "
                f"{_OUTAGE_REMEDY}"
            )


def open_demonstration(path: Path, cell: Cell) -> Demonstration:
    """Open the demonstration in a bag. The topics, calibration and objects of `cell` override the bag's.

    Raises:
        InputError: the bag is not a usable demonstration. The message gives the cause and a remedy.
    """
    demonstration = Demonstration(scan_bag(Bag(path), MAX_FRAMES), cell)
    if losses := demonstration.bag_index.list_data_losses():
        logging.getLogger(__name__).warning(
            "In %s, %s. Using the %.1f s that are left.",
            path,
            ", and ".join(losses),
            demonstration.duration_s,
        )
    return demonstration


class _FrameReader:
    """Decodes and rectifies one camera's frames."""

    def __init__(self, index: BagIndex, stream: ImageStream, camera: Camera, basket: Basket) -> None:
        self._index, self._stream, self._camera, self._basket = index, stream, camera, basket
        self.rectifier: Rectifier | None = None

    def read_frames(self, indices: list[int]) -> Iterator[np.ndarray | InputError]:
        """Yield the frame at each of `indices` in the stream, or the error that makes it unusable."""
        name = self._stream.topic.name
        all_messages = self._index.bag.read_messages(lambda topic: READ_ALL if topic.name == name else 0)
        messages = enumerate(message for message in all_messages if message.topic.name == name)
        requested_indices, buffered = set(indices), {}
        for index in indices:
            while index not in buffered and (entry := next(messages, None)):
                if entry[0] in requested_indices:
                    buffered[entry[0]] = self._decode_frame(entry[1])
            if index in buffered:
                yield buffered.pop(index)
            else:
                yield self._make_error("its last frames are cut off. Record again")

    def _decode_frame(self, message: Message) -> np.ndarray | InputError:
        if (fields := deserialize_message(message)) is None:
            return self._make_error("its messages are damaged. Copy the bag again, or record again")
        with name_camera_in_errors(self._index, self._stream):
            try:
                image = decode_image(fields)
            except DamagedImageError as error:
                return self._make_error(str(error))
            self.rectifier = self.rectifier or Rectifier(self._camera, get_image_size(image), self._basket)
            view = self.rectifier(image)
        cause = get_image_error(view)
        return self._make_error(cause) if cause else view

    def _make_error(self, cause: str) -> InputError:
        return InputError(format_camera_error(self._index, self._stream, cause))
