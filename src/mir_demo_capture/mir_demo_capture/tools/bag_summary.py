"""The summary of a bag that `mir demos list` prints."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from mir_cell.cell import Cell
from mir_demo_capture.demonstration import Demonstration
from mir_demo_capture.rosbag.index import scan_bag
from mir_demo_capture.rosbag.reader import Bag
from mir_utils.errors import InputError


@dataclass
class BagSummary:
    """The field names are JSON keys. `refusal` is the error, if any, from opening it as a demonstration."""

    path: str
    size_bytes: int = 0
    duration_s: float = 0.0
    messages: int = 0
    topics: dict[str, dict[str, str | int]] = field(default_factory=dict)
    losses: list[str] = field(default_factory=list)
    manipulator: str | None = None
    simulated: bool | None = None
    pairs: int | None = None
    rate_hz: float | None = None
    lost_frames: int | None = None
    refusal: str | None = None


def summarize_bag(path: Path, cell: Cell) -> BagSummary:
    summary = BagSummary(str(path))
    try:
        index = scan_bag(Bag(path))
        summary.size_bytes = sum(file.stat().st_size for file in index.bag.files)
        summary.duration_s, summary.messages = index.duration_s, index.counts.total()
        summary.topics = {
            name: {"type": topic.type, "messages": index.counts[name]}
            for name, topic in sorted(index.bag.topics.items())
        }
        summary.losses = index.list_data_losses()
        summary.manipulator, summary.simulated = index.manipulator, index.simulated
        timeline = Demonstration(index, cell).timeline
        summary.duration_s, summary.rate_hz = timeline.duration_s, timeline.rate_hz
        summary.pairs = len(timeline.indices)
        summary.lost_frames = sum(
            count for side in (0, 1) for *_, count in timeline.find_dropped_frames(side)
        )
    except (InputError, OSError) as error:
        summary.refusal = str(error)
    return summary
