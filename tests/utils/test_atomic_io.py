from pathlib import Path

import pytest

from mir_utils.atomic_io import lock_directory, prepare_output_directory, replace_files
from mir_utils.errors import InputError

NAMES = ("trajectory.csv", "report.html", "result.json")


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.fixture
def previous_files(tmp_path):
    for name in (*NAMES, "notes.txt"):
        (tmp_path / name).write_text("old")
    return read_files(tmp_path)


def test_replace_files_removes_unwritten_names_and_keeps_unrelated_files(tmp_path, previous_files):
    with replace_files(tmp_path, NAMES) as directory:
        (directory / "result.json").write_text("new")
    assert read_files(tmp_path) == {"result.json": "new", "notes.txt": "old"}


def test_replace_files_keeps_previous_files_if_the_block_raises(tmp_path, previous_files):
    with pytest.raises(OSError, match="disk full"), replace_files(tmp_path, NAMES) as directory:
        (directory / "report.html").write_text("new")
        raise OSError("disk full")
    assert read_files(tmp_path) == previous_files


@pytest.mark.parametrize("failing_index", range(2 * len(NAMES)))
def test_replace_files_rolls_back_an_interrupt_at_any_rename(
    failing_index, tmp_path, previous_files, monkeypatch
):
    rename, indices = Path.rename, iter(range(100))

    def interrupt_rename(source, target):
        if next(indices) == failing_index:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupt_rename)
    with pytest.raises(KeyboardInterrupt), replace_files(tmp_path, NAMES) as directory:
        for name in NAMES:
            (directory / name).write_text("new")
    assert read_files(tmp_path) == previous_files


def test_lock_directory_refuses_a_second_holder_and_leaves_nothing(tmp_path):
    directory = tmp_path / "runs" / "first"
    with lock_directory(directory):
        with pytest.raises(InputError, match="in use by another run"), lock_directory(directory):
            pass
        assert directory.is_dir()
    assert not any(tmp_path.iterdir())


def test_claim_folder_accepts_a_new_setting_only_at_zero(tmp_path):
    prepare_output_directory(tmp_path, "settings.json", {"tool": {"offset_m": 0.2}})
    prepare_output_directory(tmp_path, "settings.json", {"tool": {"offset_m": 0.2, "yaw_rad": 0.0}})
    for tool in ({"offset_m": 0.2, "yaw_rad": 0.3}, {"offset_m": 0.3}, {}):
        with pytest.raises(InputError, match="other options"):
            prepare_output_directory(tmp_path, "settings.json", {"tool": tool})
