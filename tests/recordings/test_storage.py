"""Every way of storing the same messages gives the same demonstration."""

import os
import random
import shutil
import sqlite3
from contextlib import closing, suppress

import lab_bags
import pytest
import zstandard
from lab_bags import make_stereo_records, read_all_files, write_bag, write_humble_bag, write_mcap

from mir_cell.cell import Cell
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.rosbag.index import scan_bag
from mir_demo_capture.rosbag.reader import Bag, find_bags
from mir_demo_capture.tools.bag_summary import summarize_bag
from mir_demo_capture.tools.editing import repair_bag
from mir_utils.errors import InputError

RECORDS = make_stereo_records()
FUZZ_ROUNDS = int(os.environ.get("MIR_FUZZ_ROUNDS", 30))


def get_storage_file(directory):
    return next(path for path in directory.iterdir() if path.name != "metadata.yaml")


def remove_metadata(directory):
    (directory / "metadata.yaml").unlink()
    return directory


VARIANTS = {
    "mcap": write_bag,
    "sqlite3": lambda path, records: write_bag(path, records, "sqlite3"),
    "mcap, zstd by file": lambda path, records: write_bag(path, records, "mcap", "file"),
    "mcap, zstd by message": lambda path, records: write_bag(path, records, "mcap", "message"),
    "sqlite3, zstd by file": lambda path, records: write_bag(path, records, "sqlite3", "file"),
    "sqlite3, zstd by message": lambda path, records: write_bag(path, records, "sqlite3", "message"),
    "humble": write_humble_bag,
    "split": lambda path, records: write_humble_bag(path, records, parts=12),
    "split and zstd": lambda path, records: write_humble_bag(path, records, parts=3, zstd=True),
    "no metadata": lambda path, records: remove_metadata(write_humble_bag(path, records, parts=12)),
    "by its metadata": lambda path, records: write_bag(path, records) / "metadata.yaml",
    "bare db3": lambda path, records: get_storage_file(write_bag(path, records, "sqlite3")),
    "bare mcap": lambda path, records: write_mcap(path.with_suffix(".mcap"), records, use_chunking=False),
    "zstd chunks": lambda path, records: write_mcap(
        path.with_suffix(".mcap"), records, "zstd", chunk_size=10**5
    ),
    "lz4 chunks": lambda path, records: write_mcap(
        path.with_suffix(".mcap"), records, "lz4", chunk_size=10**5
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_storage_variant_yields_every_message_in_order_and_is_unmodified(
    variant, tmp_path, assert_marker_positions
):
    (tmp_path / "plain").mkdir()
    inner = VARIANTS[variant](tmp_path / "plain" / "a bag", RECORDS).relative_to(tmp_path / "plain")
    path = (tmp_path / "plain").rename(tmp_path / "recording #1?") / inner
    before = read_all_files(tmp_path)
    assert not assert_marker_positions(path).bag_index.list_data_losses()
    assert [message.data for message in Bag(path).read_messages()] == [
        r.data for r in lab_bags.sort_by_arrival(RECORDS)
    ]
    assert read_all_files(tmp_path) == before


@pytest.mark.parametrize("variant", ["mcap", "sqlite3", "humble", "bare mcap", "zstd chunks", "lz4 chunks"])
@pytest.mark.parametrize("tail", [b"", bytes(8192)], ids=["cut", "zeroed"])
def test_truncated_bag_yields_its_start_and_logs_a_warning(
    variant, tail, tmp_path, assert_marker_positions, caplog
):
    path = VARIANTS[variant](tmp_path / "bag", RECORDS)
    file = get_storage_file(remove_metadata(path)) if path.is_dir() else path
    data = file.read_bytes()
    file.write_bytes(data[: len(data) * 7 // 10] + tail)
    assert_marker_positions(path, count=range(6, 10))
    assert "cut short" in caplog.text


def test_truncated_zstd_file_yields_its_start(tmp_path, assert_marker_positions):
    data = zstandard.compress(write_mcap(tmp_path / "intact.mcap", RECORDS).read_bytes())
    (tmp_path / "cut.mcap.zstd").write_bytes(data[: len(data) * 7 // 10])
    assert assert_marker_positions(
        tmp_path / "cut.mcap.zstd", count=range(5, 10)
    ).bag_index.list_data_losses()


def test_messages_in_the_write_ahead_log_are_read(tmp_path, assert_marker_positions):
    (tmp_path / "live").mkdir()
    with closing(sqlite3.connect(tmp_path / "live" / "take_0.db3")) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0")
        lab_bags.fill_humble_database(database, RECORDS)
        crashed = shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    before = read_all_files(crashed)
    assert_marker_positions(crashed)
    assert read_all_files(crashed) == before


def test_missing_part_is_reported(tmp_path):
    path = write_humble_bag(tmp_path / "bag", RECORDS, parts=4)
    (path / "bag_3.db3").unlink()
    assert scan_bag(Bag(path)).list_data_losses() == ["21 of the 28 messages in metadata.yaml are there"]


@pytest.mark.parametrize("metadata", [b"", b"[", b"\xff\x00", b"rosbag2_bagfile_information: 3"])
def test_corrupt_metadata_file_is_ignored(metadata, bag, assert_marker_positions):
    path = bag(RECORDS)
    (path / "metadata.yaml").write_bytes(metadata)
    assert_marker_positions(path)


def test_path_that_is_not_a_bag_is_refused_with_its_cause(tmp_path, bag):
    (tmp_path / "nothing").mkdir()
    (tmp_path / "zero.mcap").touch()
    (tmp_path / "text.db3").write_text("not a database")
    (tmp_path / "old.bag").write_text("#ROSBAG V2.0")
    causes = {
        tmp_path / "absent": "does not exist",
        tmp_path / "nothing": "holds no .mcap or .db3",
        tmp_path / "zero.mcap": "not an MCAP or SQLite bag",
        tmp_path / "text.db3": "not an MCAP or SQLite bag",
        tmp_path / "old.bag": "rosbags-convert",
        tmp_path: "several recordings",
        bag([], "empty"): "is empty",
        bag(RECORDS, "outer/inner").parent: "Did you mean .*inner",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            open_demonstration(path, Cell())


def test_finding_bags_follows_links_once(tmp_path, bag):
    first, second = bag(RECORDS[:3], "set/a/bag"), bag(RECORDS[:3], "elsewhere")
    (tmp_path / "set" / "b").symlink_to(second)
    (tmp_path / "set" / "loop").symlink_to(tmp_path / "set")
    loose = [write_mcap(tmp_path / "set" / name, RECORDS[:3]) for name in ("x.mcap", "y.mcap")]
    assert find_bags(tmp_path / "set") == [*loose, first, tmp_path / "set" / "b"]


def test_numbered_files_with_a_time_gap_are_separate_recordings(tmp_path, assert_marker_positions):
    """The parts of a split bag are contiguous in time; separate recordings are not."""
    recordings = []
    for index in range(2):
        later = [lab_bags.Record(r.topic, r.arrival_ns + index * 60 * 10**9, r.message) for r in RECORDS]
        recordings.append(write_mcap(tmp_path / f"take_{index}.mcap", later))
    assert find_bags(tmp_path) == recordings
    with pytest.raises(InputError, match="several recordings"):
        open_demonstration(tmp_path, Cell())


@pytest.mark.parametrize(
    "variant", ["mcap", "sqlite3", "bare mcap", "zstd chunks", "lz4 chunks", "mcap, zstd by message"]
)
def test_fuzzed_file_is_read_or_refused(variant, tmp_path):
    path = VARIANTS[variant](tmp_path / "bag", make_stereo_records(count=3, encoding="jpeg"))
    file = get_storage_file(path) if path.is_dir() else path
    intact, rng, read_count = file.read_bytes(), random.Random(variant), 0
    nonzero_offsets = [offset for offset, byte in enumerate(intact) if byte]
    for index in range(FUZZ_ROUNDS):
        data = bytearray(intact)
        for _ in range(rng.choice([1, 3, 20])):
            offset, patch = (
                rng.choice(nonzero_offsets),
                rng.choice([rng.randbytes(1), rng.randbytes(8), b"\xff" * 4, bytes(4)]),
            )
            data[offset : offset + len(patch)] = patch
        file.write_bytes(data)
        with suppress(InputError):
            read_count += any(
                pair.images.shape == (2, 128, 128, 3)
                for pair in list(open_demonstration(file, Cell()).pairs())
            )
        with suppress(InputError):
            message_count, _ = repair_bag(file, tmp_path / f"copy{index}")
            assert summarize_bag(tmp_path / f"copy{index}", Cell()).messages == message_count
    assert read_count
