"""Types and limits that the two storage formats of rosbag2 share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import zstandard

from mir_utils.errors import InputError

MAX_MESSAGE_BYTES = 128 * 2**20
READ_ALL = MAX_MESSAGE_BYTES
MAX_TIME_NS = 2**62  # In the year 2116. Differences between such times cannot overflow.
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

METADATA_RECORD = "mir"
METADATA_FORMAT = "1"
CELL_METADATA_KEY = "cell"
PAUSES_METADATA_KEY = "pauses"
OBJECTS_ATTACHMENT = "mir_objects.npz"


@dataclass(frozen=True)
class Topic:
    """A recorded topic.

    Attributes:
        definition: the .msg text of its type, if the bag stores that.
        qos: the offered QoS profiles as YAML, if the bag stores them.
        serialization_format: `cdr` for ROS 2 messages.
    """

    name: str
    type: str
    definition: str = field(default="", compare=False)
    qos: str = field(default="", compare=False)
    serialization_format: str = field(default="cdr", compare=False)

    @property
    def is_latched(self) -> bool:
        """Whether its durability is transient local, as for /tf_static."""
        is_durable = any(f"durability: {policy}" in self.qos for policy in ("1", "transient_local"))
        return is_durable or self.name.endswith("tf_static")


class Message(NamedTuple):
    """A serialized message, and the time at which the recorder received it."""

    topic: Topic
    time_ns: int
    data: bytes


type ReadLimitFn = Callable[[Topic], int]
"""Returns how many bytes to read of each message on a topic, from 0 to `READ_ALL`."""


class DamagedFileError(Exception):
    """Part of a storage file is missing or unreadable."""


def read_payload(read: Callable[[int], bytes], stored_bytes: int, limit_bytes: int) -> bytes:
    """Return up to `limit_bytes` of a message, decompressed if it is a zstd frame; empty if that fails."""
    if not limit_bytes:
        return b""
    if limit_bytes == READ_ALL < stored_bytes:
        raise InputError(
            f"A message has {stored_bytes // 2**20} MiB, and the limit is {READ_ALL // 2**20} MiB. "
            "Record smaller images."
        )
    magic = read(min(stored_bytes, len(ZSTD_MAGIC)))  # CDR starts with a zero byte, so this is unambiguous.
    if magic != ZSTD_MAGIC:
        return magic + read(max(min(stored_bytes, limit_bytes) - len(magic), 0))
    try:
        compressed = magic + read(min(stored_bytes, READ_ALL) - len(magic))
        stream = zstandard.ZstdDecompressor().stream_reader(compressed)
        content_bytes = zstandard.frame_content_size(compressed)
        return stream.read(min(limit_bytes, content_bytes) if content_bytes >= 0 else limit_bytes)
    except zstandard.ZstdError:
        return b""
