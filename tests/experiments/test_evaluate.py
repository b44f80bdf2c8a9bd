import json
import os
import shutil

import numpy as np
import pytest
import trimesh
from scipy.stats import binomtest

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet, SceneObject
from mir_cell.scene import get_stack_names
from mir_cell.shape import Shape
from mir_demo_capture.rosbag.reader import Bag
from mir_demo_capture.rosbag.writer import create_bag, write_demonstration
from mir_demo_capture.tools import html_viewer
from mir_experiments.benchmark.ground_truth import compute_true_stacks
from mir_experiments.confidence_intervals import Rate
from mir_perception.tracking.tracks import TrackedSequence
from mir_utils.atomic_io import lock_directory

MARKUP_NAME = "<b>still #1? & co"


@pytest.fixture
def recordings_directory(tmp_path, stack_bag, stack_demonstration):
    """A stack, one in which nothing moves, a broken bag, and a run that stacked the wrong way up."""
    recordings_directory = tmp_path / "recordings"
    shutil.copytree(stack_bag, recordings_directory / "good" / "bag")
    write_demonstration(
        recordings_directory / MARKUP_NAME,
        stack_demonstration.pairs[:3],
        stack_demonstration.cameras,
        "stick",
    )
    (recordings_directory / "broken").mkdir()
    (recordings_directory / "broken" / "broken.mcap").write_text("junk")
    ((top, bottom),) = get_stack_names(
        compute_true_stacks(stack_demonstration.poses, DEFAULT_OBJECTS, Cell()), DEFAULT_OBJECTS.names
    )
    task = json.dumps({"lifted": [top], "stacks": [[bottom, top]]})
    with create_bag(recordings_directory / "run", "robot", False, {"task": task, "shown_by": "hand"}) as run:
        for message in Bag(stack_bag).read_messages():
            run.write(*message)
    return recordings_directory


def test_clustered_rate_counts_correlated_attempts_as_one_trial():
    def get_interval(rate):
        return rate.low, rate.high

    correlated = Rate.from_clusters([[True] * 10] * 7 + [[False] * 10] * 3)
    assert correlated.count == 70 and get_interval(correlated) == get_interval(
        Rate.from_outcomes([True] * 7 + [False] * 3)
    )
    assert get_interval(Rate.from_clusters([[True] * 10] * 4)) == get_interval(Rate.from_outcomes([True] * 4))
    rng = np.random.default_rng(0)
    draws = (rng.random((10, 20)) < rng.beta(1, 1, (10, 1)) for _ in range(400))
    assert 0.9 < np.mean([rate.low < 0.5 < rate.high for rate in map(Rate.from_clusters, draws)]) < 0.99


def test_wilson_interval_matches_scipy():
    for count, total in [(0, 1), (0, 10), (7, 10), (27, 28), (40, 40)]:
        rate, expected_interval = (
            Rate.from_outcomes([True] * count + [False] * (total - count)),
            binomtest(count, total).proportion_ci(method="wilson"),
        )
        assert (rate.low, rate.high) == pytest.approx(tuple(expected_interval), abs=1e-4)


@pytest.mark.slow
def test_evaluate_keeps_simulated_and_detected_rates_apart_resumes_and_repeats(
    recordings_directory, tmp_path, mir, browse
):
    output_directory = tmp_path / "out"
    first = json.loads(
        mir("evaluate", recordings_directory, "--out", output_directory, "--json", "--workers", 2)
    )
    assert {
        (group["manipulator"], group["source"]): (
            group["success"]["count"],
            group["success"]["total"],
            group["refusals"],
        )
        for group in first["groups"]
    } == {
        ("hand", "simulated"): (1, 1, 0),
        ("stick", "simulated"): (0, 1, 1),
        ("unknown", "simulated"): (0, 1, 1),
        ("all", "simulated"): (1, 3, 2),
        ("hand", "detected"): (0, 1, 0),
    }
    assert json.loads(mir("evaluate", recordings_directory, "--json", "--workers", 1)) == first

    trajectory = output_directory / "recordings" / "good" / "trajectory.csv"
    written_ns = trajectory.stat().st_mtime_ns
    (tmp_path / "labels.yaml").write_text("labels: [{run: run, success: true}]")
    labelled = json.loads(
        mir(
            "evaluate",
            recordings_directory,
            "--out",
            output_directory,
            "--json",
            "--workers",
            1,
            "--labels",
            tmp_path / "labels.yaml",
        )
    )["groups"][-1]
    assert (labelled["stacked"]["count"], labelled["labelled"]) == (1, 1)
    assert trajectory.stat().st_mtime_ns == written_ns
    assert "other options" in mir(
        "evaluate", recordings_directory, "--out", output_directory, "--seed", 1, status=2
    )

    page = browse(output_directory / "evaluation.html")
    page.locator("#failures").get_by_text(MARKUP_NAME, exact=True).click()
    assert "Nothing moves" in page.inner_text("#reason")


def test_resumed_evaluation_repeats_a_recording_whose_mesh_changed(stack_demonstration, tmp_path, mir):
    directory = tmp_path / os.fsdecode(b"d\xe9mos")
    write_demonstration(
        directory / os.fsdecode(b"\xe9tude"), stack_demonstration.pairs[:3], stack_demonstration.cameras
    )
    cubes = "green: {box: [0.05, 0.05, 0.05]}\nblue: {box: [0.05, 0.05, 0.05]}"
    (directory / "objects.yaml").write_text(f"red: {{mesh: red.stl}}\n{cubes}")
    modified_ns = []
    for edge_m in (0.05, 0.05, 0.051):
        trimesh.creation.box([edge_m] * 3).export(directory / "red.stl")
        assert "Nothing moves" in mir("evaluate", directory, "--out", directory / "out", "--workers", 1)
        modified_ns.append(next(directory.rglob("result.json")).stat().st_mtime_ns)
    assert modified_ns[0] == modified_ns[1] < modified_ns[2]
    assert 'href="recordings/%E9tude/report.html"' in (directory / "out" / "evaluation.html").read_text()


def test_second_evaluation_in_the_same_directory_is_refused(stack_bag, tmp_path, mir):
    with lock_directory(tmp_path):
        assert "in use by another run" in mir("evaluate", stack_bag, "--out", tmp_path, status=2)


@pytest.mark.parametrize("object_count", [1, 8])
def test_show_draws_the_objects_of_the_bag_but_not_an_unseen_one(
    object_count, stack_demonstration, tmp_path, mir, browse, monkeypatch
):
    def observe_rising_objects(pairs, cameras, objects, *_):
        time_s = np.array([pair.time_s for pair in pairs])
        poses = np.zeros((len(time_s), len(objects), 7))
        poses[..., :3] = (np.arange(len(objects)) * (0.03 + 0.02 * time_s[:, None]))[..., None]
        is_visible = np.broadcast_to(np.arange(len(objects)) != 7, poses.shape[:2])
        return TrackedSequence(time_s, np.zeros((len(time_s), 1)), poses, is_visible, objects)

    monkeypatch.setattr(html_viewer, "observe_objects", observe_rising_objects)
    objects = ObjectSet(
        SceneObject(
            f"{MARKUP_NAME} {index}", Shape.box((0.04,) * 3), (255, 255 - 36 * index, 255 * (index % 4 == 0))
        )
        for index in range(object_count)
    )
    write_demonstration(
        tmp_path / "bag", stack_demonstration.pairs[:5], stack_demonstration.cameras, objects=objects
    )
    mir("demos", "show", tmp_path / "bag", "--out", tmp_path / "show.html")
    page = browse(tmp_path / "show.html")
    assert all(name in page.inner_text("#legend") for name in objects.names)
    lines = page.locator(".track").first.locator("polyline[data-object]").all()
    assert [bool(line.get_attribute("points")) for line in lines] == [
        index != 7 for index in range(object_count)
    ]


def test_show_marks_lost_frames(stack_demonstration, tmp_path, mir, browse):
    write_demonstration(
        tmp_path / MARKUP_NAME,
        stack_demonstration.pairs[:10] + stack_demonstration.pairs[13:],
        stack_demonstration.cameras,
    )
    mir("demos", "show", tmp_path / MARKUP_NAME, "--out", tmp_path / "show.html")
    page = browse(tmp_path / "show.html")
    assert MARKUP_NAME in page.inner_text("h1") and "3 from the left camera" in page.inner_text("#losses")
    assert page.locator(".track polyline[data-object=red]").count() == 3
    page.get_by_label("Time", exact=True).fill("0.5")
    assert page.get_attribute(".video", "data-frame") == "5"


@pytest.mark.slow
def test_benchmark_runs_both_methods_on_the_same_demonstrations(mir):
    outcomes = json.loads(mir("benchmark", "stack", "--count", 1, "--json"))["outcomes"]
    mir_outcomes, blob_outcomes = (
        [outcome for outcome in outcomes if outcome["method"] == method] for method in ("MIR", "blobs")
    )
    assert [outcome["seed"] for outcome in mir_outcomes] == [
        outcome["seed"] for outcome in blob_outcomes
    ] and len(mir_outcomes) == 5
    assert sum(outcome["success"] for outcome in mir_outcomes) >= 4 and any(
        outcome["success"] for outcome in blob_outcomes
    )
