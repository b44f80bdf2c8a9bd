"""The page of `mir demos show`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mir_demo_capture.demonstration import Demonstration
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_perception.tracking.tracks import TrackedSequence, observe_objects
from mir_utils.html_report import Filmstrip, get_frame_stride, render_page

_CHART_SIZE_PX = (1000, 80)
_MIN_RANGE_M = 0.1
_DASH_PATTERNS = ("none", "6 3", "2 3", "10 3 2 3")  # Two objects may have the same colour.


def _track_and_sample_frames(
    demonstration: Demonstration, encoder: Encoder
) -> tuple[TrackedSequence, Filmstrip]:
    """Return the objects' tracks and a subsample of the frames for a page, from one pass over the bag."""
    cell, page_pairs = demonstration.cell, []

    def sample_pairs() -> Iterator[StereoPair]:
        for index, pair in enumerate(demonstration.pairs()):
            if index % get_frame_stride(len(demonstration)) == 0:
                page_pairs.append(pair)
            yield pair

    observation = observe_objects(
        sample_pairs(), demonstration.cameras, demonstration.objects, cell.basket, encoder
    )
    times_s, images = [pair.time_s for pair in page_pairs], [pair.images for pair in page_pairs]
    return observation, Filmstrip.from_pairs(times_s, images)


def render_recording_page(demonstration: Demonstration, encoder: Encoder) -> str:
    """Return a self-contained page with both views, a chart of each coordinate, and the dropped frames."""
    observation, filmstrip = _track_and_sample_frames(demonstration, encoder)
    frame_slice = slice(None, None, get_frame_stride(len(observation.time_s)))
    duration_s = max(observation.time_s[-1], 1e-3)
    x_px = _CHART_SIZE_PX[0] * observation.time_s[frame_slice] / duration_s
    positions_m = np.where(observation.is_visible.any(0)[:, None], observation.positions_m, np.nan)
    charts = [
        (axis, *_plot_coordinate(x_px, values_m))
        for axis, values_m in zip("xyz", positions_m[frame_slice].T, strict=True)
    ]
    styles = [
        {
            "name": entry.name,
            "rgb": " ".join(f"{channel:.0f}" for channel in entry.display_rgb),
            "dashes": _DASH_PATTERNS[index % len(_DASH_PATTERNS)],
        }
        for index, entry in enumerate(observation.objects)
    ]
    dropped_frames = [
        (name, start_s - demonstration.skipped_s, end_s - demonstration.skipped_s, count)
        for side, name in enumerate(("left", "right"))
        for start_s, end_s, count in demonstration.timeline.find_dropped_frames(side)
    ]
    return render_page(
        __package__,
        "recording.html",
        recording=demonstration,
        filmstrip=filmstrip,
        charts=charts,
        chart_size=_CHART_SIZE_PX,
        styles=styles,
        dropped_frames=dropped_frames,
        duration_s=duration_s,
        warnings=[*observation.list_quality_errors(), *(warning.message for warning in observation.warnings)],
    )


def _plot_coordinate(x_px: np.ndarray, values_m: np.ndarray) -> tuple[float, float, list[np.ndarray]]:
    """Return the axis limits, and a polyline for each row of `values_m` (K, N) without its NaN samples."""
    finite_m = values_m[np.isfinite(values_m)]
    low_m, high_m = (finite_m.min(), finite_m.max()) if finite_m.size else (0.0, 0.0)
    middle_m, range_m = (low_m + high_m) / 2, max(high_m - low_m, _MIN_RANGE_M)
    y_px = _CHART_SIZE_PX[1] * (0.5 - (values_m - middle_m) / range_m)
    lines = [np.column_stack([x_px, row])[np.isfinite(row)] for row in y_px]
    return middle_m - range_m / 2, middle_m + range_m / 2, lines
