"""Properties of the pipeline's verdicts, its result files and its report."""

import errno
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet
from mir_cell.scene import Scene, get_orientation, make_poses
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_experiments.benchmark.ground_truth import evaluate_trajectory
from mir_sim_bridge.rendering.arm_geometry import sample_arm_geometry
from mir_sim_bridge.synthetic.animation import Step, animate_steps
from mir_sim_bridge.synthetic.demonstration_renderer import CameraBump, Conditions, render_episode
from mir_sim_bridge.synthetic.everyday_objects import create_block
from mir_sim_bridge.synthetic.everyday_tasks import arrange_objects
from mir_tracking_agent.pipeline import attempt_imitation, plan_imitation
from mir_tracking_agent.pipeline_types import Options
from mir_tracking_agent.reporting import result_files
from mir_tracking_agent.unlisted_obstacles import add_unlisted_obstacles
from mir_utils.atomic_io import lock_directory
from mir_utils.diagnostics import RunWarning

MARKUP = "</script><b>x"


@pytest.fixture(scope="module")
def imitation(stack_bag):
    return attempt_imitation(open_demonstration(stack_bag, Cell()), Options())


def write_still_scene(bag, seed, bump=None):
    """The hand goes through the motions of a carry, and no object moves."""
    rng = np.random.default_rng(seed)
    start, _ = arrange_objects(DEFAULT_OBJECTS, Cell(), rng)
    episode = animate_steps(start, [Step(0, start.poses[1])], rng)
    episode = replace(episode, poses=np.broadcast_to(start.poses, episode.poses.shape))
    demonstration = render_episode(episode, "hand", seed, Cell(), Conditions(stride=5, camera_bump=bump))
    write_demonstration(bag, demonstration.pairs, demonstration.cameras)


@pytest.mark.parametrize("seed", range(3))
def test_still_scene_never_gives_a_trajectory(seed, mir, tmp_path):
    write_still_scene(tmp_path / "bag", seed)
    assert "Nothing moves" in mir("imitate", tmp_path / "bag", "--out", tmp_path / "out", status=1)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.html", "result.json"}


def test_report_of_a_bumped_camera_opens_at_the_bump(mir, browse, tmp_path):
    write_still_scene(tmp_path / "bag", 0, CameraBump(3.0, 0, (0, 0.03, 0)))
    assert "front_left moved at 3.0 s" in mir(
        "imitate", tmp_path / "bag", "--out", tmp_path / "out", status=1
    )
    page = browse(tmp_path / "out" / "report.html")
    assert page.inner_text("output") == "3.0 s" and page.inner_text(".player button") == "Play"
    assert page.locator(".video").get_attribute("data-frame") == "12"


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_earlier_result_survives_an_interrupted_write(imitation, error, monkeypatch, tmp_path):
    result_files.write_outputs(tmp_path, imitation, {"seed": 7})
    expected = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert set(expected) == {"trajectory.csv", "gripper_path.csv", "report.html", "result.json"}

    def raise_error(*_):
        raise error

    monkeypatch.setattr(result_files, "write_gripper_path", raise_error)
    with pytest.raises(type(error)):
        result_files.write_outputs(tmp_path, imitation)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_second_run_in_one_directory_is_refused(stack_bag, mir, tmp_path):
    with lock_directory(tmp_path):
        assert "another run" in mir("imitate", stack_bag, "--out", tmp_path, "--overwrite", status=2)


def test_report_shows_warnings_and_names_as_text_and_draws_the_views(imitation, browse, tmp_path):
    objects = ObjectSet(
        replace(entry, name=MARKUP + entry.name, colour_rgb=entry.display_rgb) for entry in DEFAULT_OBJECTS
    )
    observation = replace(imitation.observation, objects=objects)
    tracked = replace(imitation.tracked, observation=observation, warnings=(RunWarning("example", MARKUP),))
    result_files.write_outputs(tmp_path, replace(imitation, tracked=tracked))
    assert json.loads((tmp_path / "result.json").read_text())["warnings"][0] == {
        "code": "example",
        "message": MARKUP,
    }
    page = browse(tmp_path / "report.html")
    assert MARKUP in page.locator(".warning").first.inner_text() and MARKUP + "red" in page.inner_text("body")
    assert page.locator("b").count() == 0 and page.locator("#joints polyline[style*=color]").count() == 7
    for canvas in ("#tracking", "#cell"):
        images = set()
        for time_s in ("0", "4"):
            page.get_by_label("Time", exact=True).fill(time_s)
            images.add(page.eval_on_selector(canvas, "canvas => canvas.toDataURL()"))
        assert len(images) == 2


def test_unlisted_object_at_the_destination_stops_the_plan_and_a_distant_one_does_not(imitation):
    (move,), block = imitation.goals.moves, ObjectSet([create_block("yellow", (0.04,) * 3, "unlisted")])

    def plan_with_block(position_m):
        unlisted = Scene(block, np.array([[*position_m, 1, 0, 0, 0]]))
        tracked = replace(imitation.tracked, observation=replace(imitation.observation, unlisted=unlisted))
        return plan_imitation(tracked, Options(search=replace(imitation.options.search, budget_s=1)))

    blocked = plan_with_block(move.poses[-1, :3])
    assert blocked.plan is None and "yellow unlisted" in blocked.reason
    assert plan_with_block((0.6, 0.5, 0.07)).plan is not None


@pytest.mark.parametrize("seed", range(5))
def test_obstacle_encloses_the_unlisted_object(seed):
    rng = np.random.default_rng(seed)
    unlisted, _ = arrange_objects([create_block("teal", tuple(rng.uniform(0.02, 0.1, 3)))], Cell(), rng)
    (obstacle,) = add_unlisted_obstacles(Cell(), unlisted).obstacles
    corners_m = Rotation.from_euler("z", -obstacle.yaw_rad).apply(
        unlisted.compute_corners_m(0) - obstacle.position_m
    )
    assert np.divide(obstacle.size_m, 2) - abs(corners_m).max(0) == pytest.approx(0.002, abs=1e-4)


def test_gripper_clearance_is_least_at_the_grasp(imitation):
    trajectory = imitation.plan.trajectory
    clearances_m = sample_arm_geometry(Cell(), trajectory, len(trajectory)).clearances_m
    assert 0 < clearances_m["gripper"][imitation.plan.grasp_indices[0]] < 0.04 < clearances_m["gripper"][0]
    assert clearances_m["links"].min() > clearances_m["gripper"].min()


@pytest.mark.parametrize(("yaw_deg", "expected"), [(90, True), (45, False)])
def test_benchmark_judge_compares_orientation_modulo_symmetry(imitation, yaw_deg, expected):
    poses, index = imitation.plan.poses.copy(), imitation.goals.moves[0].index
    rotation = Rotation.from_euler("z", yaw_deg, degrees=True) * get_orientation(poses[-1, index])
    poses[-1, index] = make_poses(poses[-1, index, :3], rotation)
    assert (
        evaluate_trajectory(imitation.plan.trajectory, poses, DEFAULT_OBJECTS, Cell(), 1.0).success
        == expected
    )


def test_rerun_recording_is_read_by_rerun(imitation, tmp_path):
    pytest.importorskip("rerun")
    from mir_tracking_agent.reporting.rerun_export import write_rerun_recording

    write_rerun_recording(tmp_path / "run.rrd", imitation)
    command = [sys.executable, "-m", "rerun", "rrd", "print", tmp_path / "run.rrd"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(entity in listing for entity in ("base/arm", "base/front_left", "joints_rad/right_j6"))
