"""The encoder node: an embedding and the objects' centres for each stereo pair."""

from __future__ import annotations

import time
from collections import deque

import numpy as np
from geometry_msgs.msg import PoseArray
from mir_interfaces.msg import ObjectEstimates
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from mir_perception.encoder import Encoder
from mir_perception.nodes.stereo_node import EncoderSettings, StereoNode
from mir_ros.conversions import make_header, make_image, make_object_markers, make_pose_array
from mir_ros.node import run_node


class EncoderNode(StereoNode):
    def __init__(self) -> None:
        super().__init__("encoder")
        settings = self.declare_settings(EncoderSettings)
        self._cell = settings.load_cell()
        self._encoder = Encoder(settings.encoder)
        self._latencies_s: deque[float] = deque(maxlen=1000)
        self._embeddings = self.create_publisher(Image, "embedding", 10)
        self._estimates = self.create_publisher(ObjectEstimates, "objects/estimates", 10)
        self._poses = self.create_publisher(PoseArray, "objects", 10)
        self._markers = self.create_publisher(MarkerArray, "objects/markers", 1)

    def run(self) -> None:
        previous_objects = None
        previous_m: np.ndarray | None = None
        for pair in filter(None, self.generate_pairs(self._cell)):
            objects = self.objects
            expected_m = previous_m if objects is previous_objects else None
            estimate = self._encoder.estimate_pair(pair.images, pair.cameras, objects, expected_m)
            previous_objects = objects
            previous_m = estimate.positions_m if np.isfinite(estimate.positions_m).all() else expected_m
            header = make_header(pair.stamp_ns)
            poses = make_pose_array(estimate.positions_m, header)
            self._estimates.publish(
                ObjectEstimates(
                    header=header,
                    names=list(objects.names),
                    positions=[pose.position for pose in poses.poses],
                    std_px=estimate.std_px.tolist(),
                )
            )
            self._embeddings.publish(make_image(estimate.embedding[None].astype(np.float32), header, "32FC1"))
            self._latencies_s.append(time.monotonic() - pair.arrived_s)
            self._poses.publish(poses)
            if self._markers.get_subscription_count():
                self._markers.publish(make_object_markers(estimate.positions_m, objects, header))

    def get_diagnostic_values(self) -> dict[str, object]:
        latencies_s = list(self._latencies_s)
        return {"latency_p99_ms": f"{1000 * np.percentile(latencies_s, 99):.1f}"} if latencies_s else {}


def main() -> int:
    return run_node(EncoderNode)
