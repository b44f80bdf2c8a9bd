"""Trimmed and repaired copies of a bag. Messages are copied byte for byte, and the original is only read."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mir_cell.cell import Cell
from mir_demo_capture.rosbag.index import BagIndex, scan_bag
from mir_demo_capture.rosbag.reader import Bag
from mir_demo_capture.rosbag.serialization import CAMERA_INFO
from mir_demo_capture.rosbag.storage import Message
from mir_demo_capture.rosbag.writer import create_bag
from mir_demo_capture.timeline import Timeline
from mir_utils.atomic_io import require_new
from mir_utils.errors import InputError


def repair_bag(path: Path, output_path: Path) -> tuple[int, list[str]]:
    """Copy every intact message into an indexed MCAP bag. Return the message count and the losses."""
    index = _scan_source(path, output_path)
    if not index.counts:
        raise InputError(f"{path} is empty, so there is nothing to save. Record again.")
    return _copy_messages(index.bag, index.bag.read_messages(), output_path), index.list_data_losses()


def trim_bag(path: Path, output_path: Path, cell: Cell, start_s: float = 0.0, end_s: float = math.inf) -> int:
    """Copy an interval of times since the first pair, with its calibration. Return the pair count."""
    index = _scan_source(path, output_path)
    timeline = Timeline(index, cell)
    pairs = timeline.indices[(start_s <= timeline.pair_times_s) & (timeline.pair_times_s <= end_s)]
    if not len(pairs):
        raise InputError(
            f"{path} has no frames from {start_s:g} s to {end_s:g} s. "
            f"Choose a start before the end, within its {timeline.duration_s:.2f} s."
        )
    _copy_messages(index.bag, _select_messages(pairs, timeline, index.bag), output_path)
    return len(pairs)


def check_output_path(bag: Bag, output_path: Path) -> None:
    """Raise InputError if `output_path` exists or is inside the bag's directory."""
    require_new(output_path)
    if output_path.resolve().is_relative_to(bag.path.resolve()):
        raise InputError(f"{output_path} is inside the recording {bag.path}. Choose a path outside it.")


def _scan_source(path: Path, output_path: Path) -> BagIndex:
    bag = Bag(path)
    check_output_path(bag, output_path)
    return scan_bag(bag)


def _select_messages(pairs: np.ndarray, timeline: Timeline, bag: Bag) -> Iterator[Message]:
    """Yield the frames of the interval that `pairs` span, the other messages in it, and the calibration."""
    selected_frames, arrivals_ns = {}, []
    for stream, times_s, indices in zip(timeline.streams, timeline.frame_times_s, pairs.T, strict=True):
        selected_frames[stream.topic.name] = (times_s[indices[0]] <= times_s) & (
            times_s <= times_s[indices[-1]]
        )
        arrivals_ns += [stream.arrivals_ns[index] for index in indices]
    first_ns, last_ns = min(arrivals_ns), max(arrivals_ns)
    counts: Counter[str] = Counter()
    for message in bag.read_messages():
        topic, message_index = message.topic, counts[message.topic.name]
        counts[topic.name] += 1
        if topic.name in selected_frames:
            if (
                message_index < len(selected_frames[topic.name])
                and selected_frames[topic.name][message_index]
            ):
                yield message
        elif first_ns <= message.time_ns <= last_ns:
            yield message
        elif topic.is_latched or (topic.type == CAMERA_INFO and message_index == 0):
            yield message._replace(time_ns=min(max(message.time_ns, first_ns), last_ns))


def _copy_messages(bag: Bag, messages: Iterable[Message], output_path: Path) -> int:
    with create_bag(output_path, metadata=bag.metadata, objects_data=bag.objects_data) as writer:
        for message in messages:
            if message.data:  # Empty if its zstd frame is corrupt.
                writer.write(*message)
        return writer.message_count
