"""Sequential reading of an MCAP file, without its index.

The reader of the `mcap` package drops a truncated chunk, which can be all of a short recording. It also
loads every payload, whereas a scan needs only the first bytes of each.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import IO, Any

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Attachment, Channel, Metadata, Schema

from mir_demo_capture.rosbag.storage import (
    MAX_MESSAGE_BYTES,
    MAX_TIME_NS,
    METADATA_RECORD,
    OBJECTS_ATTACHMENT,
    DamagedFileError,
    Message,
    ReadLimitFn,
    Topic,
    read_payload,
)

MAGIC = b"\x89MCAP0\r\n"
_RECORD_PREFIX = struct.Struct("<BQ")  # Opcode, length.
_MESSAGE_HEADER = struct.Struct("<HIqq")  # Channel, sequence, log time, publish time.
_CHUNK_HEADER = struct.Struct("<QQQII")  # Start, end, uncompressed size, CRC, length of the codec's name.
_RECORD_TYPES: dict[int, Any] = {
    Opcode.SCHEMA: Schema,
    Opcode.CHANNEL: Channel,
    Opcode.METADATA: Metadata,
    Opcode.ATTACHMENT: Attachment,
}
_PARSE_ERRORS = (
    McapError,
    struct.error,
    ValueError,
    EOFError,
    OverflowError,
    RuntimeError,
    zstandard.ZstdError,
)


class McapFile:
    """One pass over a file. `topics`, `metadata` and `objects_data` are filled in by `read_messages`."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._decompressor = zstandard.ZstdDecompressor()
        self._schemas: dict[int, Schema] = {}
        self.topics: dict[int, Topic] = {}
        self.metadata: dict[str, str] = {}
        self.objects_data: bytes | None = None

    def read_messages(self, read_limit: ReadLimitFn) -> Iterator[Message]:
        """Yield every intact message. A corrupt chunk costs only the rest of that chunk.

        Raises:
            DamagedFileError: after the last message, if the file is truncated or a chunk is corrupt.
        """
        has_corrupt_chunk = False
        try:
            _read_exactly(self._stream, len(MAGIC))
            while True:
                opcode, length = _RECORD_PREFIX.unpack(_read_exactly(self._stream, _RECORD_PREFIX.size))
                if opcode == Opcode.FOOTER:
                    break
                if opcode == Opcode.CHUNK:
                    chunk_end = self._stream.tell() + length
                    try:
                        yield from self._read_chunk(read_limit)
                    except _PARSE_ERRORS:
                        has_corrupt_chunk = True
                    _skip_to(self._stream, chunk_end)
                elif message := self._read_record(self._stream, opcode, length, read_limit):
                    yield message
        except _PARSE_ERRORS as error:
            raise DamagedFileError from error
        if has_corrupt_chunk:
            raise DamagedFileError

    def _read_chunk(self, read_limit: ReadLimitFn) -> Iterator[Message]:
        stream: Any = self._stream
        _, _, size, _, name_length = _CHUNK_HEADER.unpack(_read_exactly(stream, _CHUNK_HEADER.size))
        compression = _read_exactly(stream, name_length)
        compressed_size = min(struct.unpack("<Q", _read_exactly(stream, 8))[0], 2 * MAX_MESSAGE_BYTES)
        if compression == b"zstd":
            stream = self._decompressor.stream_reader(stream.read(compressed_size))
        elif compression == b"lz4":
            stream = lz4.frame.open(io.BytesIO(stream.read(compressed_size)))
        elif compression:
            raise ValueError(f"unknown chunk compression {compression!r:.20}")
        records_end = stream.tell() + size
        while stream.tell() < records_end:
            opcode, length = _RECORD_PREFIX.unpack(_read_exactly(stream, _RECORD_PREFIX.size))
            if message := self._read_record(stream, opcode, length, read_limit):
                yield message

    def _read_record(
        self, stream: IO[bytes], opcode: int, length: int, read_limit: ReadLimitFn
    ) -> Message | None:
        if not opcode:
            raise ValueError("opcode 0, as in a file that a power failure left zero-filled")
        record_end = stream.tell() + length
        message = None
        if opcode == Opcode.MESSAGE:
            channel_id, _, time_ns, _ = _MESSAGE_HEADER.unpack(_read_exactly(stream, _MESSAGE_HEADER.size))
            payload_bytes = length - _MESSAGE_HEADER.size
            if channel_id not in self.topics or payload_bytes < 0 or not 0 <= time_ns < MAX_TIME_NS:
                raise ValueError("invalid message header")
            topic = self.topics[channel_id]
            data = read_payload(lambda count: _read_exactly(stream, count), payload_bytes, read_limit(topic))
            message = Message(topic, time_ns, data)
        elif opcode in _RECORD_TYPES and length <= MAX_MESSAGE_BYTES:
            fields = ReadDataStream(io.BytesIO(_read_exactly(stream, length)))
            self._store_record(_RECORD_TYPES[opcode].read(fields))
        _skip_to(stream, record_end)
        return message

    def _store_record(self, record: Schema | Channel | Metadata | Attachment) -> None:
        if isinstance(record, Schema):
            self._schemas[record.id] = record
        elif isinstance(record, Channel):
            schema = self._schemas.get(record.schema_id)
            self.topics[record.id] = Topic(
                record.topic,
                schema.name if schema else "",
                schema.data.decode(errors="replace") if schema and schema.encoding == "ros2msg" else "",
                record.metadata.get("offered_qos_profiles", ""),
                record.message_encoding,
            )
        elif isinstance(record, Metadata) and record.name == METADATA_RECORD:
            self.metadata |= record.metadata
        elif isinstance(record, Attachment) and record.name == OBJECTS_ATTACHMENT:
            self.objects_data = record.data


def _read_exactly(stream: IO[bytes], byte_count: int) -> bytes:
    if byte_count > MAX_MESSAGE_BYTES or len(data := stream.read(byte_count)) < byte_count:
        raise EOFError
    return data


def _skip_to(stream: IO[bytes], position: int) -> None:
    if position < stream.tell():
        raise ValueError("a record overruns its length")
    if position > stream.tell():
        try:
            stream.seek(position - 1)
        except OSError as error:
            raise EOFError from error
        _read_exactly(stream, 1)  # A seek past the end of a file succeeds.
