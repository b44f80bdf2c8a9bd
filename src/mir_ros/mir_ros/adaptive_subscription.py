"""A subscription that adopts its publisher's message type and QoS."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from mir_ros.node import MirNode

_DISCOVERY_PERIOD_S = 0.1


def get_message_class(type_name: str) -> Any | None:
    """Return the class of a type name such as `sensor_msgs/msg/Image`, or None if it is not installed."""
    package, _, name = type_name.partition("/msg/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name) if package.isidentifier() else None
    except (ImportError, AttributeError):
        return None


class AdaptiveSubscription:
    """Passes on the serialized messages of the first of `topics` that has a publisher.

    A reliable subscriber receives nothing from a best-effort publisher, and a best-effort one loses large
    images needlessly, so the publisher's type, reliability and durability are looked up and copied.

    Attributes:
        topic, type: the full names of the subscribed topic and its message type.
        publishers: the number of publishers on that topic.
    """

    def __init__(
        self,
        node: MirNode,
        topics: Sequence[str],
        on_data: Callable[[AdaptiveSubscription, bytes], None],
        depth: int,
    ) -> None:
        self._node, self._on_data, self._depth = node, on_data, depth
        self._topics = [node.resolve_topic_name(topic) for topic in topics]
        self._subscription: Any = None
        self._signature: tuple[object, ...] = ()
        self._arrived_s = float("-inf")
        self.topic, self.type, self.publishers = self._topics[0], "", 0
        node.create_wall_timer(_DISCOVERY_PERIOD_S, self._discover)

    @property
    def message_age_s(self) -> float:
        """The monotonic time since the latest message; infinite before the first."""
        return time.monotonic() - self._arrived_s

    @property
    def message_class(self) -> Any:
        return self._subscription.msg_type

    def _discover(self) -> None:
        # The current topic has priority, so that a stream never switches transport while it lasts.
        for topic in dict.fromkeys([self.topic, *self._topics]):
            if endpoints := self._node.get_publishers_info_by_topic(topic):
                break
        self.publishers = len(endpoints)
        if not endpoints:
            return
        reliable = all(
            endpoint.qos_profile.reliability == ReliabilityPolicy.RELIABLE for endpoint in endpoints
        )
        latched = all(
            endpoint.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for endpoint in endpoints
        )
        signature = topic, endpoints[0].topic_type, reliable, latched
        if signature == self._signature or not (message_class := get_message_class(endpoints[0].topic_type)):
            return
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._signature, self.topic, self.type = signature, topic, endpoints[0].topic_type
        self._subscription = self._node.create_subscription(
            message_class, topic, self._receive, qos, raw=True
        )

    def _receive(self, data: bytes) -> None:
        self._arrived_s = time.monotonic()
        self._on_data(self, data)
