"""Runs the success detectors on a run while it happens, so that its verdict is ready when it ends."""

from __future__ import annotations

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_cell.object_set import ObjectSet
from mir_perception.detectors.blobs import Colours
from mir_perception.detectors.score_accumulation import accumulate_scores
from mir_perception.detectors.success import Score, score_pairs
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_tracking_agent.execution.live_perception import LiveView

_KEYFRAME_SPACING_M = 0.008
_KEYFRAME_PERIOD_S = 0.1
_OVERLAP_PAIR_COUNT = 5


class LiveScorer:
    """Keeps a pair for each 8 mm that the gripper travels, so that the cost does not depend on the speed.

    Attributes:
        score: of the run so far; None before the first update.
    """

    def __init__(self, objects: ObjectSet, basket: Basket, encoder: Encoder, colours: Colours) -> None:
        self._objects, self._basket, self._encoder, self._colours = objects, basket, encoder, colours
        self._keyframes: list[np.ndarray] = []
        self._cameras: Cameras | None = None
        self._pinch_m = np.full(3, np.inf)
        self._has_new_keyframes = False
        self.score: Score | None = None

    def add_view(self, view: LiveView, pinch_m: np.ndarray, is_at_rest: bool) -> None:
        if is_at_rest or np.linalg.norm(pinch_m - self._pinch_m) >= _KEYFRAME_SPACING_M:
            self._keyframes.append(view.images)
            self._cameras, self._pinch_m, self._has_new_keyframes = view.cameras, pinch_m, True

    def update_score(self) -> Score | None:
        """Score the pairs that were added since the last update. Call it with the arm at rest.

        Raises:
            InputError: if the calibration does not fit the images.
        """
        if self._has_new_keyframes and self._cameras:
            keyframes, self._keyframes = self._keyframes, self._keyframes[-_OVERLAP_PAIR_COUNT:]
            self._has_new_keyframes = False
            pairs = [StereoPair(index * _KEYFRAME_PERIOD_S, images) for index, images in enumerate(keyframes)]
            latest = score_pairs(
                pairs, self._cameras, self._objects, self._basket, self._encoder, self._colours
            )
            self.score = accumulate_scores(self.score, latest)
        return self.score
