"""Read-only, sequential reading of a .db3 file."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from mir_demo_capture.rosbag.storage import (
    MAX_TIME_NS,
    DamagedFileError,
    Message,
    ReadLimitFn,
    Topic,
    read_payload,
)

MAGIC = b"SQLite format 3\0"


class SqliteFile:
    """One pass over a file. `topics` is filled in by `read_messages`.

    Args:
        is_copy: whether the file is a temporary copy, to which SQLite may apply the journal beside it.
    """

    def __init__(self, path: Path, is_copy: bool) -> None:
        self._uri = path.resolve().as_uri() + ("" if is_copy else "?immutable=1")
        self.topics: dict[int, Topic] = {}
        self.metadata: dict[str, str] = {}
        self.objects_data: bytes | None = None

    def read_messages(self, read_limit: ReadLimitFn) -> Iterator[Message]:
        """Yield every intact message, then raise DamagedFileError if the file is truncated."""
        try:
            with closing(sqlite3.connect(self._uri, uri=True, check_same_thread=False)) as database:
                # Without this, SQLite refuses all of a file that is shorter than its header says.
                database.execute("PRAGMA writable_schema = ON")
                self._read_topics(database)
                yield from self._read_rows(database, read_limit)
        except (sqlite3.Error, ValueError, TypeError, KeyError) as error:
            raise DamagedFileError from error

    def _read_topics(self, database: sqlite3.Connection) -> None:
        definitions = {}
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
            query = (
                "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = ?"
            )
            definitions = dict(database.execute(query, ["ros2msg"]))
        rows = database.execute("SELECT * FROM topics")
        for values in rows:
            row = {
                column[0]: str(value or "") for column, value in zip(rows.description, values, strict=True)
            }
            definition, qos = str(definitions.get(row["type"], "")), row.get("offered_qos_profiles", "")
            self.topics[int(row["id"] or 0)] = Topic(
                row["name"], row["type"], definition, qos, row.get("serialization_format") or "cdr"
            )

    def _read_rows(self, database: sqlite3.Connection, read_limit: ReadLimitFn) -> Iterator[Message]:
        # After truncation, the timestamp index refers to rows that no longer exist.
        for row_id, topic_id, time_ns in database.execute(
            "SELECT rowid, topic_id, timestamp FROM messages NOT INDEXED"
        ):
            if not 0 <= time_ns < MAX_TIME_NS:
                raise ValueError("invalid timestamp")
            topic, data = self.topics[topic_id], b""
            if limit_bytes := read_limit(topic):
                with database.blobopen("messages", "data", row_id, readonly=True) as blob:
                    data = read_payload(blob.read, len(blob), limit_bytes)
            yield Message(topic, int(time_ns), data)
