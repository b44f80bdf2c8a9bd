"""Whether tracks can be trusted, by checks that need no ground truth."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mir_cell.camera import Cameras, triangulate
from mir_cell.cell import Basket
from mir_cell.object_set import ObjectSet
from mir_cell.scene import Scene, get_orientation
from mir_cell.shape import Shape
from mir_perception.detectors.detections import Detections, compute_radii_px
from mir_perception.tracking.silhouette import compute_centre_errors_px
from mir_perception.tracking.stationary_poses import StationaryInterval
from mir_perception.tracking.stereo_matching import compute_pixel_sizes_m
from mir_perception.tracking.support_relations import find_support
from mir_utils.diagnostics import RunWarning
from mir_utils.errors import InputError

ENROLL_HINT = (
    "Give its true shape and colour with --objects; `mir enroll BAG --out objects.yaml` writes such a file."
)
_CLEAR_LOGIT = 1.0
_WRONG_RAY_GAP_M, _DOUBTFUL_RAY_GAP_M = 0.014, 0.009
_MIN_CLEAR_FRACTION = 0.3
_MAX_CENTRE_ERROR_PX = 3.5
_MAX_RESIDUAL_M, _MAX_RESIDUAL_FRACTION = 0.0045, 0.12
_MAX_FLOOR_GAP_M, _MIN_CENTRE_HEIGHT_M = 0.012, 0.006
_MAX_CONSISTENT_GAP_M = 0.006
_MIN_HIDDEN_S, _MIN_HIDDEN_END_S = 0.5, 0.8
_MIN_GUESSED_TRAVEL_M = 0.025
_SAME_FACE_COSINE, _MIN_STANCE_MARGIN = 0.7, 8.0


@dataclass(frozen=True)
class TrackChecks:
    """What the checks found. Each sentence names its remedy.

    Attributes:
        ray_gap_m: by how much the two cameras' rays to an object typically miss each other.
        fit_errors: objects that were seen clearly, and are not as the objects file says.
        quality_errors: all reasons not to plan from the tracks, `fit_errors` included.
        warnings: what was inferred or left out.
    """

    ray_gap_m: float = 0.0
    fit_errors: tuple[str, ...] = ()
    quality_errors: tuple[str, ...] = ()
    warnings: tuple[RunWarning, ...] = ()


def measure_ray_gap_m(candidates: Detections, cameras: Cameras) -> float:
    """Return the median over the objects that both cameras saw clearly, or zero if there are none.

    Args:
        candidates: (T, 2, K, M), before association, which would hide a gap by dropping a view.

    Raises:
        InputError: it is too large for the calibration to be these cameras'.
    """
    centres_px, is_clear = candidates.centres_px.astype(float), candidates.logits > _CLEAR_LOGIT
    pixels = np.stack(np.broadcast_arrays(centres_px[:, 0, :, :, None], centres_px[:, 1, :, None]), axis=4)
    is_pair = is_clear[:, 0, :, :, None] & is_clear[:, 1, :, None]
    points_m, gaps_m = triangulate(cameras, pixels)
    # The detector's own error is not the calibration's.
    std_px = np.minimum(candidates.centre_std_px[:, 0, :, :, None], candidates.centre_std_px[:, 1, :, None])
    noise_m = std_px * compute_pixel_sizes_m(cameras, points_m).sum(-1)
    gaps_m = np.where(is_pair, np.sqrt((gaps_m**2 - noise_m**2).clip(0)), np.inf).min((2, 3))
    medians_m = [
        np.median(gaps[np.isfinite(gaps)])
        for gaps in gaps_m.T
        if np.isfinite(gaps).mean() > _MIN_CLEAR_FRACTION
    ]
    gap_m = float(np.median(medians_m)) if medians_m else 0.0
    if gap_m > _WRONG_RAY_GAP_M:
        raise InputError(
            f"The two cameras' rays to the objects do not meet: they miss by {1000 * gap_m:.0f} mm. "
            "Left and right are swapped, or the calibration is not that of these pictures. "
            "Check the topics, or run `mir calibrate`."
        )
    return gap_m


def check_fits(
    start: Scene,
    detections: Detections,
    intervals: list[list[StationaryInterval]],
    basket: Basket,
    ray_gap_m: float,
) -> TrackChecks:
    """Check fits that have not yet been put on their supports, which would hide their errors.

    Args:
        detections: (T, 2, K).
        intervals: of each object; none for one that was not seen.
    """
    names, indices = start.objects.names, [index for index, found in enumerate(intervals) if found]
    warnings = tuple(
        RunWarning(
            "object_not_seen",
            f"{name} is listed but was never seen, and is left out. If it is there: {ENROLL_HINT}",
        )
        for name, found in zip(names, intervals, strict=True)
        if not found
    )
    errors_px = np.sqrt(np.quantile(compute_centre_errors_px(detections), 0.25, axis=0).prod(0))
    fit_errors: list[str] = []
    if not indices:
        quality_errors = [
            f"No listed object ({', '.join(names)}) is seen by both cameras. Light the scene well. "
            f"{ENROLL_HINT}"
        ]
    elif ray_gap_m > _DOUBTFUL_RAY_GAP_M:
        quality_errors = [f"The cameras disagree by {1000 * ray_gap_m:.0f} mm. Run `mir calibrate`."]
    else:
        messages = {
            index: f"The detector is unsure where {names[index]} is. Light it well, and show it to both "
            f"cameras. {ENROLL_HINT}"
            for index in indices
            if errors_px[index] > _MAX_CENTRE_ERROR_PX
            and np.median(detections.logits[:, :, index].max(1)) < _CLEAR_LOGIT
        }
        # One that stays where it is, among clear ones, does not change what the task is.
        quality_errors = [
            message
            for index, message in messages.items()
            if 2 * len(messages) > len(indices) or _has_moved(intervals[index])
        ]
        warnings += tuple(
            RunWarning("position_uncertain", message)
            for message in messages.values()
            if message not in quality_errors
        )
    if not quality_errors:
        residuals = {index: _measure_residual(intervals[index]) for index in indices}
        fit_errors = [
            f"The outline of {names[index]} is {1000 * residual_m:.1f} mm off its shape in the objects file. "
            f"{ENROLL_HINT}"
            for index, (residual_m, fraction) in residuals.items()
            if residual_m > _get_max_residual_m(start.objects[index].shape)
            and fraction > _MAX_RESIDUAL_FRACTION
        ]
        quality_errors = [*fit_errors, *_check_floor(start, indices, basket, bool(fit_errors))]
    return TrackChecks(ray_gap_m, tuple(fit_errors), tuple(quality_errors), warnings)


def check_hidden_intervals(
    names: tuple[str, ...],
    time_s: np.ndarray,
    positions_m: np.ndarray,
    is_seen: np.ndarray,
    is_held: np.ndarray,
) -> tuple[list[str], list[RunWarning]]:
    """Return doubts and warnings for the times at which an object (axis 1) was out of both cameras' sight."""
    quality_errors, warnings = [], []
    for index, name in enumerate(names):
        if not is_seen[:, index].any():
            continue
        for (frames,) in ndimage.find_objects(ndimage.label(~is_seen[:, index])[0]):
            before, after = max(frames.start - 1, 0), min(frames.stop, len(time_s) - 1)
            from_s, to_s = time_s[before], time_s[after]
            if frames.stop == len(time_s) and to_s - from_s > _MIN_HIDDEN_END_S:
                recent_m = positions_m[np.searchsorted(time_s, from_s - _MIN_HIDDEN_S) : frames.start, index]
                if is_held[before, index] or np.linalg.norm(np.ptp(recent_m, axis=0)) > _MAX_FLOOR_GAP_M:
                    quality_errors.append(
                        f"The track of {name} is lost at {from_s:.1f} s, while it is held or moving, so its "
                        "end was "
                        "not seen. Record again, and end with it in view."
                    )
                else:
                    message = f"{name} is hidden from {from_s:.1f} s on, and is assumed to stay."
                    warnings.append(RunWarning("end_not_seen", message))
            elif frames.start == 0 and to_s > _MIN_HIDDEN_S:
                message = (
                    f"{name} is hidden until {to_s:.1f} s, and is assumed to start where it is first seen."
                )
                warnings.append(RunWarning("start_not_seen", message))
            elif (
                to_s - from_s > _MIN_HIDDEN_S
                and np.linalg.norm(np.ptp(positions_m[[before, after], index], axis=0))
                > _MIN_GUESSED_TRAVEL_M
            ):
                message = f"{name} is hidden from {from_s:.1f} s to {to_s:.1f} s; its path is guessed."
                warnings.append(RunWarning("path_guessed", message))
    return quality_errors, warnings


def check_supports(
    scene: Scene, final_intervals: dict[int, StationaryInterval], time_s: np.ndarray, basket: Basket
) -> list[str]:
    """Return a doubt for each object that ends still, let go, and above everything that is listed."""
    gaps_m = {
        index: find_support(scene, index, basket).gap_m
        for index, interval in final_intervals.items()
        if not interval.is_held and np.ptp(time_s[interval.frames]) > _MIN_HIDDEN_END_S
    }
    return [
        f"From {time_s[final_intervals[index].frames.start]:.1f} s {scene.objects.names[index]} is in the "
        "air, "
        f"{1000 * gap_m:.0f} mm above anything listed: it is not released, or it rests on an unlisted "
        "support. "
        "List that support; `mir enroll BAG --out objects.yaml` finds it."
        for index, gap_m in gaps_m.items()
        if gap_m > _MAX_FLOOR_GAP_M
    ]


def check_stances(objects: ObjectSet, intervals: list[list[StationaryInterval]]) -> list[str]:
    """Return a doubt for each mesh that seems to end on another face, if either face is ambiguous."""
    quality_errors = []
    for entry, own in zip(objects, intervals, strict=True):
        if entry.visual is None or not own:
            continue
        first, last = (get_orientation(own[index].pose) for index in (0, -1))
        ups = entry.symmetry.list_equivalents(last).as_matrix()[:, 2]
        is_tipped = (ups @ first.as_matrix()[2]).max() < _SAME_FACE_COSINE
        if is_tipped and min(own[0].stance_margin, own[-1].stance_margin) < _MIN_STANCE_MARGIN:
            quality_errors.append(
                f"{entry.name} seems to change its orientation, but the images do not settle which face it "
                "stands on. Show it to both cameras, uncovered, at the start and at the end."
            )
    return quality_errors


def _has_moved(intervals: list[StationaryInterval]) -> bool:
    return bool(
        np.linalg.norm(np.ptp([interval.centre_m for interval in intervals], axis=0)) > _MIN_GUESSED_TRAVEL_M
    )


def _get_max_residual_m(shape: Shape) -> float:
    """Return the tolerance, which is larger for a mesh: the detector is given only its bounding box."""
    return _MAX_RESIDUAL_M * (1 if shape.box_m or shape.cylinder_m else 2.2)


def _check_floor(start: Scene, indices: list[int], basket: Basket, has_fit_error: bool) -> list[str]:
    """Return an error if the heights contradict the floor by more than a wrong size explains."""
    supports = [find_support(start, index, basket) for index in indices]
    gaps_m = [support.gap_m for support in supports]
    is_consistent = all(abs(item.gap_m) > _MAX_CONSISTENT_GAP_M for item in supports if not item.indices)
    lowest_m = float(basket.compute_clearance_m(start.positions_m[indices]).min())
    is_buried = lowest_m < _MIN_CENTRE_HEIGHT_M and min(gaps_m) < -_MAX_FLOOR_GAP_M
    gap_m = (
        min(gaps_m)
        if is_buried
        else float(np.median([item.gap_m for item in supports if not item.indices] or [0]))
    )
    if not is_buried and (
        has_fit_error or abs(gap_m) <= (_MAX_CONSISTENT_GAP_M if is_consistent else _MAX_FLOOR_GAP_M)
    ):
        return []
    return [
        f"The objects stand {1000 * abs(gap_m):.0f} mm {'above' if gap_m > 0 else 'below'} the basket's "
        "floor. "
        "Correct the basket's position in the cell file, or run `mir calibrate`."
    ]


def _measure_residual(intervals: list[StationaryInterval]) -> tuple[float, float]:
    """Return the best well-seen interval's mean residual, in metres and as a fraction of the radius.

    A wrong shape fits no interval. The right one may fit badly where it is held aslant.
    """
    weights = [interval.silhouette.std_px**-2 for interval in intervals]
    min_weight = max(weight.sum() for weight in weights) / 2
    residuals = []
    for interval, weight in zip(intervals, weights, strict=True):
        if weight.sum() >= min_weight:
            silhouette, errors_px = interval.silhouette, abs(interval.residuals_px)
            scales = (
                compute_pixel_sizes_m(silhouette.cameras, interval.centre_m),
                1 / compute_radii_px(silhouette.supports_px),
            )
            residual_m, fraction = (
                float(np.average(errors_px * scale[:, None], weights=weight)) for scale in scales
            )
            residuals.append((residual_m, fraction))
    return min(residuals)
