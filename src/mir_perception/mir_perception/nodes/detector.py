"""The detector node: what has been lifted so far, and what stands stacked now."""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from std_msgs.msg import String

from mir_perception.detectors.blobs import load_colours
from mir_perception.detectors.score_accumulation import accumulate_scores
from mir_perception.detectors.success import Score, score_pairs
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_perception.nodes.camera_rig import LivePair
from mir_perception.nodes.stereo_node import DetectorSettings, StereoNode
from mir_ros.node import LATCHED, run_node
from mir_utils.errors import InputError

_PERIOD_NS, _OVERLAP_NS, _MAX_WINDOW_NS, _STRIDE_NS = 10**9, 10**9, 60 * 10**9, 90 * 10**6
_MAX_GAP_NS = 350 * 10**6  # A lift can hide in a longer interval between two pairs.


class Detector(StereoNode):
    """Scores the new pairs once a second. Stamps that go back, as a looping bag's do, restart it."""

    def __init__(self) -> None:
        super().__init__("detector")
        settings = self.declare_settings(DetectorSettings)
        self._cell, self._colours = settings.load_cell(), load_colours(settings.colours)
        self._encoder = Encoder(settings.encoder, threads=1)
        self._scores = self.create_publisher(String, "detected", LATCHED)
        self._window: list[LivePair] = []
        self._scored_ns = 0
        self._score: Score | None = None
        self._longest_gap_ns = 0

    def run(self) -> None:
        # Scoring takes several frame periods, so it runs beside the thread that takes the pairs.
        with ThreadPoolExecutor(1) as pool:
            scoring = pool.submit(lambda: None)
            for pair in self.generate_pairs(self._cell, idle_s=0.25):
                if pair:
                    self._add_pair(pair)
                unscored_ns = self._window[-1].stamp_ns - self._scored_ns if self._window else 0
                if scoring.done() and unscored_ns >= (_PERIOD_NS if pair else 1):
                    scoring.result()
                    scoring = pool.submit(self._publish_score)
        scoring.result()
        if self._window and self._window[-1].stamp_ns > self._scored_ns:
            self._publish_score()

    def _add_pair(self, pair: LivePair) -> None:
        if not self._window or pair.stamp_ns < self._window[-1].stamp_ns:
            self._window, self._scored_ns = [pair], pair.stamp_ns
            self._score, self._longest_gap_ns = None, 0
        elif (interval_ns := pair.stamp_ns - self._window[-1].stamp_ns) >= _STRIDE_NS:
            self._longest_gap_ns = max(self._longest_gap_ns, interval_ns)
            oldest_ns = max(self._scored_ns - _OVERLAP_NS, pair.stamp_ns - _MAX_WINDOW_NS)
            self._window = [*(old for old in self._window if old.stamp_ns > oldest_ns), pair]

    def _publish_score(self) -> None:
        window, before = self._window, self._score
        first, last = window[0], window[-1]
        pairs = [StereoPair((pair.stamp_ns - first.stamp_ns) / 1e9, pair.images) for pair in window]
        self._scored_ns = last.stamp_ns
        try:
            now = score_pairs(
                pairs, last.cameras, self.objects, self._cell.basket, self._encoder, self._colours
            )
        except InputError as error:
            self.get_logger().warning(str(error), throttle_duration_sec=10)
            return
        if self._scored_ns != last.stamp_ns:  # The stream restarted meanwhile.
            return
        self._score = accumulate_scores(before, now)
        if self._longest_gap_ns > _MAX_GAP_NS:
            warning = (
                f"No pair was scored for {self._longest_gap_ns / 1e9:.1f} s, so a lift may have been missed. "
                "Lower the rate or the load, or use `mir score`."
            )
            self._score = replace(self._score, doubts=(*self._score.doubts, warning))
        self._scores.publish(String(data=json.dumps(self._score.to_named_dict())))
        if self._score != before:
            self.log_info(self._score.describe().replace("\n", " "))


def main() -> int:
    return run_node(Detector)
