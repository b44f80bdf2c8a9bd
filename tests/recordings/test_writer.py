"""What `BagWriter` stores: an index, compressed chunks and the objects."""

import os

import pytest
from lab_bags import make_stereo_records
from mcap.reader import SeekingReader

from mir_cell.cell import Basket, Cell
from mir_cell.object_serialization import serialize_objects
from mir_cell.objects_file import load_objects
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.rosbag.storage import Topic
from mir_demo_capture.rosbag.writer import BagWriter, write_demonstration


def write_records(path, records):
    with BagWriter(path) as writer:
        for record in records:
            writer.write(Topic(record.topic, record.type), record.arrival_ns, record.data)
    (storage_path,) = path.glob("*.mcap")
    return storage_path


def read_summary(path):
    with path.open("rb") as file:
        return SeekingReader(file).get_summary()


def test_closed_bag_is_compressed_and_seekable_by_time(tmp_path):
    records = make_stereo_records()
    path = write_records(tmp_path / "bag", records)
    assert {chunk.compression for chunk in read_summary(path).chunk_indexes} == {"zstd"}
    assert path.stat().st_size < 0.2 * sum(len(record.data) for record in records)
    last = records[-1]
    with path.open("rb") as file:
        messages = SeekingReader(file, validate_crcs=True).iter_messages(
            [last.topic], starting_at=last.arrival_ns
        )
        assert [message.data for *_, message in messages] == [last.data]


def test_corrupt_chunk_loses_only_its_frame(tmp_path):
    path = write_records(tmp_path / "bag", make_stereo_records())
    data, chunk = bytearray(path.read_bytes()), read_summary(path).chunk_indexes[6]
    start = chunk.chunk_start_offset + chunk.chunk_length - chunk.compressed_size
    data[start : start + 8] = bytes(8)
    path.write_bytes(data)
    demonstration = open_demonstration(path, Cell())
    assert len(list(demonstration.pairs())) == 11 and demonstration.bag_index.list_data_losses()


def test_directory_name_and_metadata_need_not_be_utf8(tmp_path, bag, assert_marker_positions):
    source, name = open_demonstration(bag(make_stereo_records(2)), Cell()), os.fsdecode(b"d\xe9mo")
    write_demonstration(tmp_path / name, source.pairs(), source.cameras, manipulator=name)
    assert assert_marker_positions(tmp_path / name, 2).manipulator == "d?mo"


@pytest.fixture
def objects_path(tmp_path):
    path = tmp_path / "objects.yaml"
    path.write_text("can: {cylinder: [0.05, 0.09], colour: [235, 200, 40]}\nred: {box: [0.03, 0.04, 0.05]}")
    return path


def test_objects_survive_trim_and_repair_and_an_objects_file_overrides_them(tmp_path, bag, mir, objects_path):
    source, objects = open_demonstration(bag(make_stereo_records(4)), Cell()), load_objects(objects_path)
    cell = Cell(basket=Basket(wall_slope_rad=0))
    write_demonstration(tmp_path / "first", source.pairs(), source.cameras, objects=objects, cell=cell)
    mir("demos", "trim", tmp_path / "first", "--start", 0.1, "--out", tmp_path / "trimmed")
    mir("demos", "repair", tmp_path / "trimmed", "--out", tmp_path / "repaired")
    objects_path.write_text("blue: {box: [0.05, 0.05, 0.05]}")

    demonstration = open_demonstration(tmp_path / "repaired", Cell())
    assert serialize_objects(demonstration.objects) == serialize_objects(objects)
    assert demonstration.cell.load_objects().names == ("red", "can")
    assert demonstration.cell.model_dump() == cell.model_dump()
    assert open_demonstration(tmp_path / "repaired", Cell(objects=objects_path)).objects.names == ("blue",)
    assert source.objects.names == ("red", "green", "blue")
