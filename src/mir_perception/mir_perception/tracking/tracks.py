"""From stereo pairs to the pose of every object in every frame."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_cell.object_set import ObjectSet
from mir_cell.scene import Scene
from mir_cell.shape import Shapes
from mir_perception.embedding import select_objects
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_perception.photometric.evidence import SceneEvidence
from mir_perception.scene_check.fault_verdict import apply_camera_faults
from mir_perception.scene_check.image_monitor import ImageMonitor
from mir_perception.tracking.association import associate_detections, infer_hidden_views
from mir_perception.tracking.detection_stream import DetectionSequence, detect_sequence
from mir_perception.tracking.object_track import ObjectTrack
from mir_perception.tracking.quality_checks import (
    TrackChecks,
    check_fits,
    check_hidden_intervals,
    check_stances,
    check_supports,
    measure_ray_gap_m,
)
from mir_perception.tracking.silhouette import compute_centre_errors_px, compute_probabilities
from mir_perception.tracking.stationary_poses import (
    StationaryInterval,
    detect_held,
)
from mir_perception.tracking.unlisted_objects import find_unlisted_objects
from mir_utils.atomic_io import atomic_output
from mir_utils.diagnostics import RunWarning
from mir_utils.errors import InputError, JobError

FORMAT = 1
_MIN_PRESENT_FRACTION = 0.15
_ABSENT_OFFSET_M = np.array([-5.0, 0, 0])


@dataclass(frozen=True, eq=False)
class TrackedSequence:
    """What was seen of K objects in N pairs.

    Attributes:
        embedding: (N, D).
        poses: (N, K, 7), constant while an object stands still. An object never seen is far from the cell.
        is_visible: (N, K) whether either camera saw some of the object.
        encoder: the name or file of the one that made the embeddings.
        located: whether the embeddings begin with the objects' centres.
        held: (N, K) whether the manipulator grips the object.
        unlisted: boxes and cylinders fitted to what stands in the work area and is not among `objects`.
        detected_px: (N, 2, K, 2) centres in each view, in the nearest pair that was searched; NaN if unseen.
    """

    time_s: np.ndarray
    embedding: np.ndarray
    poses: np.ndarray
    is_visible: np.ndarray
    objects: ObjectSet
    checks: TrackChecks = field(default_factory=TrackChecks)
    encoder: str = "mir"
    located: bool = True
    held: np.ndarray | None = None
    unlisted: Scene = field(default_factory=lambda: Scene(ObjectSet(), np.empty((0, 7))))
    detected_px: np.ndarray | None = None

    @property
    def positions_m(self) -> np.ndarray:
        return self.poses[..., :3]

    @property
    def shapes(self) -> Shapes:
        return self.objects.shapes

    @property
    def ray_gap_m(self) -> float:
        return self.checks.ray_gap_m

    @property
    def warnings(self) -> tuple[RunWarning, ...]:
        return self.checks.warnings

    def get_scene(self, frame: int) -> Scene:
        return Scene(self.objects, self.poses[frame])

    def list_quality_errors(self) -> list[str]:
        """Return the reasons not to plan from this, each with its remedy."""
        return list(self.checks.quality_errors)

    def require_trusted(self) -> None:
        """Raise `InputError` if the objects file does not fit the images, or `JobError` for another doubt."""
        if self.checks.fit_errors:
            raise InputError(" ".join(self.checks.fit_errors))
        if self.checks.quality_errors:
            raise JobError(f"Unsure of what the recording shows. {' '.join(self.checks.quality_errors)}")

    def drop_unseen_objects(self) -> TrackedSequence:
        """Return the observation of only those objects that were seen; all of them if none was."""
        indices = np.flatnonzero(self.is_visible.any(0))
        if len(indices) in (0, len(self.objects)):
            return self
        return replace(
            self,
            embedding=select_objects(self.embedding, indices) if self.located else self.embedding,
            poses=self.poses[:, indices],
            is_visible=self.is_visible[:, indices],
            held=None if self.held is None else self.held[:, indices],
            detected_px=None if self.detected_px is None else self.detected_px[:, :, indices],
            objects=ObjectSet(self.objects[index] for index in indices),
        )

    def save(self, path: Path) -> None:
        """Write the file of `mir encode`, in which an object that was never seen is NaN."""
        poses = np.where(self.is_visible.any(0)[:, None], self.poses, np.nan)
        tracks = {"positions": poses[..., :3], "orientations": poses[..., 3:], "seen": self.is_visible}
        with atomic_output(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(
                file,
                format=FORMAT,
                time=self.time_s,
                names=self.objects.names,
                embedding=self.embedding,
                **tracks,
            )


def observe_objects(
    pairs: Iterable[StereoPair],
    cameras: Cameras,
    objects: ObjectSet,
    basket: Basket,
    encoder: Encoder,
    every_pair: bool = False,
) -> TrackedSequence:
    """Stream the pairs through the detector and the embedder, and track the objects.

    Args:
        every_pair: detect in all pairs, and not only in keyframes and where something moves.

    Raises:
        InputError: the calibration does not fit the images.
    """
    monitor = ImageMonitor()
    sequence = detect_sequence(monitor.monitor_stream(pairs), cameras, objects, encoder, every_pair)
    faults = monitor.finish()
    try:
        observation = track_sequence(sequence, cameras, objects, basket)
    except InputError as error:  # Rays also miss each other after a camera has moved or frozen.
        if causes := [fault.message for fault in faults if fault.code != "camera_dark"]:
            raise InputError(" ".join(causes)) from error
        raise
    checks = apply_camera_faults(observation.checks, faults, observation.time_s, observation.positions_m)
    observation = replace(observation, checks=checks)
    visible, stored = observation.drop_unseen_objects(), list(sequence.images)
    frames = [
        (sequence.images[index], visible.get_scene(sequence.frame_indices[index]))
        for index in sorted({stored[0], stored[len(stored) // 2], stored[-1]})
    ]
    unlisted, quality_errors, warnings = find_unlisted_objects(
        frames, cameras, basket, encoder.appearance_detector
    )
    checks = observation.checks
    checks = replace(
        checks,
        quality_errors=checks.quality_errors or tuple(quality_errors),
        warnings=(*checks.warnings, *warnings),
    )
    return replace(
        observation, checks=checks, unlisted=unlisted, encoder=encoder.name, located=encoder.has_positions
    )


def track_sequence(
    sequence: DetectionSequence, cameras: Cameras, objects: ObjectSet, basket: Basket
) -> TrackedSequence:
    """Associate and smooth the detections, fit each object where it stands still, and check the result."""
    time_s = sequence.time_s[sequence.frame_indices]
    ray_gap_m = measure_ray_gap_m(sequence.detections, cameras)
    detections = associate_detections(time_s, sequence.detections, cameras, basket)
    detections = infer_hidden_views(detections, cameras, objects, basket)
    is_visible, errors_px = detections.logits > 0, compute_centre_errors_px(detections)
    is_present = (is_visible.any(1).mean(0) > _MIN_PRESENT_FRACTION) & is_visible.all(1).any(0)
    tracks = [
        ObjectTrack(index, objects[index], time_s, detections[:, :, index], cameras)
        for index in np.flatnonzero(is_present).tolist()
    ]
    intervals = [list[StationaryInterval]() for _ in objects]
    for track in tracks:
        intervals[track.index] = track.intervals

    def join_tracks(target_time_s: np.ndarray) -> np.ndarray:
        poses = np.zeros((len(target_time_s), len(objects), 7))
        poses[..., :3] = basket.position_m + np.outer(1 + np.arange(len(objects)), _ABSENT_OFFSET_M)
        poses[..., 3] = 1
        for track in tracks:
            poses[:, track.index] = track.compute_poses(target_time_s)
        return poses

    poses, is_seen = join_tracks(time_s), is_visible.any(1) & is_present
    visibility = compute_probabilities(detections) * detections.visible_fractions.clip(0, 1) ** 2
    evidence = SceneEvidence(sequence.images, cameras, objects, poses, errors_px, visibility)
    # Still objects come first, because they hide and bear the others.
    for track in sorted(tracks, key=lambda track: len(track.intervals)):
        track.refine_poses(evidence, basket)
        poses[:, track.index] = track.compute_poses(time_s)
        for interval in track.intervals:
            is_seen[interval.frames, track.index] |= interval.is_confirmed
    checks = check_fits(Scene(objects, poses[0]), detections, intervals, basket, ray_gap_m)
    # From the bottom up, so that each object finds its support in place.
    all_intervals = [(track, interval) for track in tracks for interval in track.intervals]
    for track, interval in sorted(all_intervals, key=lambda item: item[1].pose[2]):
        middle = (interval.frames.start + interval.frames.stop) // 2
        track.set_on_support(interval, Scene(objects, poses[middle]), basket)
        poses[interval.frames, track.index] = interval.pose

    is_held = detect_held(detections) & is_present
    quality_errors, warnings = check_hidden_intervals(objects.names, time_s, poses[..., :3], is_seen, is_held)
    quality_errors += check_stances(objects, intervals)
    quality_errors += check_supports(
        Scene(objects, poses[-1]),
        {track.index: track.intervals[-1] for track in tracks if is_seen[-1, track.index]},
        time_s,
        basket,
    )
    checks = replace(
        checks,
        quality_errors=checks.quality_errors or tuple(quality_errors),
        warnings=(*checks.warnings, *warnings),
    )
    nearest = np.interp(sequence.time_s, time_s, np.arange(len(time_s))).round().astype(int)
    return TrackedSequence(
        sequence.time_s,
        sequence.embeddings,
        join_tracks(sequence.time_s),
        is_seen[nearest],
        objects,
        checks,
        held=is_held[nearest],
        detected_px=np.where(is_visible[..., None], detections.centres_px, np.nan)[nearest],
    )
