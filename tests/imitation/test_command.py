"""`mir imitate` and `mir demo`, from a bag to files."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.scene import get_stack_names
from mir_cell.trajectory import Trajectory
from mir_cli.main import main
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_experiments.benchmark.ground_truth import compute_true_stacks, evaluate_trajectory
from mir_sim_bridge.physics.arm_simulator import CellSim
from mir_sim_bridge.synthetic.demonstration_renderer import render_demonstration


@pytest.fixture(scope="module")
def result_directory(stack_bag, tmp_path_factory):
    bag = shutil.copytree(stack_bag, tmp_path_factory.mktemp("named") / "<img src=x onerror=boom()>")
    output_directory = tmp_path_factory.mktemp("out")
    assert main(["imitate", str(bag), "--out", str(output_directory)]) == 0
    return output_directory


def read_trajectory(directory):
    rows = np.loadtxt(directory / "trajectory.csv", delimiter=",", skiprows=1)
    assert np.diff(rows[:, 0]) == pytest.approx(0.05)
    return Trajectory(rows[:, 1:8], rows[:, 8])


def read_result(directory):
    return json.loads((directory / "result.json").read_text())


def test_imitate_reproduces_the_ground_truth(result_directory, stack_demonstration):
    header = (result_directory / "trajectory.csv").read_text().splitlines()[0]
    assert header == "time,right_j0,right_j1,right_j2,right_j3,right_j4,right_j5,right_j6,gripper"
    evaluation = evaluate_trajectory(
        read_trajectory(result_directory), stack_demonstration.poses, DEFAULT_OBJECTS, Cell(), friction=0.9
    )
    assert evaluation.success and evaluation.path_error_m < 0.006
    result = read_result(result_directory)
    assert result["success"] and result["stacks"] == get_stack_names(
        compute_true_stacks(stack_demonstration.poses, DEFAULT_OBJECTS, Cell()), DEFAULT_OBJECTS.names
    )
    assert result["goals_reached"] >= 0.8 * result["goals"] > 0


def test_imitate_is_deterministic_and_ignores_the_bag_name(result_directory, stack_bag, mir, tmp_path):
    assert json.loads(mir("imitate", stack_bag, "--out", tmp_path, "--json"))["success"]
    assert (tmp_path / "trajectory.csv").read_bytes() == (result_directory / "trajectory.csv").read_bytes()


def test_report_plays_both_videos_and_escapes_names(result_directory, browse):
    page = browse(result_directory / "report.html")
    assert page.inner_text("#verdict") == "Imitated in simulation"
    assert "<img src=x onerror=boom()>" in page.inner_text("body")
    page.wait_for_function(
        "[...document.querySelectorAll('.video')].filter(f => f.dataset.frame > 0).length == 2"
    )
    page.get_by_label("Time", exact=True).fill("0")
    assert page.locator(".video[data-frame='0']").count() == 2


def test_imitate_replaces_an_earlier_result_only_with_overwrite_and_valid_input(
    result_directory, stack_demonstration, mir, tmp_path
):
    output_directory = shutil.copytree(result_directory, tmp_path / "out")
    static_pairs = [replace(stack_demonstration.pairs[0], time_s=frame / 10) for frame in range(20)]
    write_demonstration(tmp_path / "still", static_pairs, stack_demonstration.cameras)
    assert "--overwrite" in mir("imitate", tmp_path / "still", "--out", output_directory, status=2)
    assert "does not exist" in mir(
        "imitate", tmp_path / "none", "--out", output_directory, "--overwrite", status=2
    )
    assert read_result(output_directory) == read_result(result_directory)
    assert "Nothing moves" in mir(
        "imitate", tmp_path / "still", "--out", output_directory, "--overwrite", status=1
    )
    assert not read_result(output_directory)["success"] and not (output_directory / "trajectory.csv").exists()


def test_imitate_reports_the_time_of_a_failed_plan_and_writes_no_trajectory(stack_bag, mir, tmp_path):
    (tmp_path / "cell.yaml").write_text("obstacles: [{position_m: [0.6, 0, 0.2], size_m: [0.5, 0.5, 0.02]}]")
    message = mir(
        "imitate", stack_bag, "--out", tmp_path, "--cell", tmp_path / "cell.yaml", "--budget", 1, status=1
    )
    assert "No plan reproduces the demonstration at " in message
    assert not (tmp_path / "trajectory.csv").exists()


@pytest.mark.parametrize("option", [("--tracker", "none"), ("--encoder", "none"), ("--objects", "none.yaml")])
def test_imitate_with_a_bad_option_writes_no_files(stack_bag, mir, tmp_path, option):
    assert "none" in mir("imitate", stack_bag, "--out", tmp_path / "out", *option, status=2)
    assert not (tmp_path / "out").exists()


def test_imitate_rejects_a_mismatched_objects_file(stack_bag, mir, tmp_path):
    (tmp_path / "big.yaml").write_text("{red: &big {box: [0.07, 0.07, 0.07]}, green: *big, blue: *big}")
    assert "off its shape" in mir(
        "imitate", stack_bag, "--out", tmp_path / "out", "--objects", tmp_path / "big.yaml", status=2
    )
    assert not (tmp_path / "out").exists()


def test_imitate_with_scene_starts_from_that_scene(stack_bag, stack_demonstration, mir, tmp_path):
    scene_demonstration = render_demonstration("putback", "robot", 5, Cell(), DEFAULT_OBJECTS)
    write_demonstration(tmp_path / "scene", scene_demonstration.pairs[:5], scene_demonstration.cameras)
    mir("imitate", stack_bag, "--scene", tmp_path / "scene", "--out", tmp_path / "out")
    trajectory, sim = read_trajectory(tmp_path / "out"), CellSim(Cell(), DEFAULT_OBJECTS)
    sim.reset(trajectory.joints_rad[0], trajectory.opening_m[0], scene_demonstration.poses[0])
    for set_point in zip(trajectory.joints_rad, trajectory.opening_m, strict=True):
        sim.step(*set_point)
    assert sim.find_stacks() == compute_true_stacks(stack_demonstration.poses, DEFAULT_OBJECTS, Cell())


def test_imitate_fails_if_the_scene_already_has_the_stack(
    stack_bag, stack_demonstration, mir, tmp_path, browse
):
    ((top, bottom),) = get_stack_names(
        compute_true_stacks(stack_demonstration.poses, DEFAULT_OBJECTS, Cell()), DEFAULT_OBJECTS.names
    )
    write_demonstration(tmp_path / "scene", stack_demonstration.pairs[-3:], stack_demonstration.cameras)
    message = mir("imitate", stack_bag, "--scene", tmp_path / "scene", "--out", tmp_path / "out", status=1)
    assert f"Take {top} off {bottom}" in message
    assert not read_result(tmp_path / "out")["success"] and not (tmp_path / "out" / "trajectory.csv").exists()
    assert browse(tmp_path / "out" / "report.html").get_by_alt_text("The scene, marked").is_visible()


def test_demo_needs_no_arguments(mir):
    assert Path(mir("demo").rpartition("Report: ")[2].strip()).is_file()
