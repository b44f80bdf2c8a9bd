"""The executor, the sim bridge and the simulated cell, each a process."""

import json
import signal

import numpy as np
import pytest
from geometry_msgs.msg import PoseArray, Vector3Stamped
from ros_graph import Cameras, wait_until
from sensor_msgs.msg import Image
from std_msgs.msg import String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.scene import get_stack_names
from mir_demo_capture.demonstration import open_demonstration
from mir_experiments.benchmark.ground_truth import compute_true_stacks
from mir_ros.conversions import read_pose, to_ns
from mir_ros.node import LATCHED


@pytest.fixture
def imitate(graph, stack_bag, tmp_path):
    def start(**parameters):
        cell = graph.start("sim_cell", "/sim")
        graph.start("sim_bridge", "/sim")
        graph.start("encoder", "/sim")
        return cell, graph.start("executor", "/sim", demo=stack_bag, out=tmp_path / "run", **parameters)

    return start


def read_result(directory):
    return json.loads((directory / "result.json").read_text())


@pytest.mark.slow
def test_displaced_stack_is_replanned_detected_and_recorded(
    graph, imitate, stack_demonstration, stack_bag, tmp_path, mir
):
    live = Cameras(graph, lambda: np.zeros((2, 128, 128, 3), np.uint8))
    real_images, real_commands = (
        graph.listen(Image, "/camera/front_left/image_raw"),
        graph.listen(JointTrajectory, "/arm/command"),
    )
    commands, true_poses = (
        graph.listen(JointTrajectory, "/sim/arm/command"),
        graph.listen(PoseArray, "/sim/sim_cell/truth"),
    )
    progress, views = (
        graph.listen(String, "/sim/sim_bridge/progress"),
        graph.listen(Image, "/sim/sim_bridge/view"),
    )
    displacement_publisher = graph.node.create_publisher(Vector3Stamped, "/sim/sim_cell/knock", 1)
    stacks = compute_true_stacks(stack_demonstration.poses, DEFAULT_OBJECTS, Cell())
    ((_, bottom),) = stacks
    _, executor = imitate()

    wait_until(lambda: len(commands) > 5 or executor.poll() is not None)
    displacement, start_m = Vector3Stamped(), stack_demonstration.poses[0, :, :3]
    away_m = start_m[bottom] - np.delete(start_m, bottom, axis=0).mean(0)
    displacement.header.frame_id = get_stack_names(stacks, DEFAULT_OBJECTS.names)[0][1]
    displacement.vector.x, displacement.vector.y = (
        0.03 * np.array([-away_m[1], away_m[0]]) / np.hypot(*away_m[:2])
    ).tolist()
    displacement_publisher.publish(displacement)
    executor.wait_for_exit(0)

    final_poses = np.array([[read_pose(pose) for pose in true_poses[-1].poses]])
    assert compute_true_stacks(final_poses, DEFAULT_OBJECTS, Cell()) == stacks
    run_result = read_result(tmp_path / "run")
    assert (
        run_result["detected"]["stacks"] == get_stack_names(stacks, DEFAULT_OBJECTS.names)
        and run_result["replans"]
    )
    assert run_result["simulated"] and run_result["executed"] and progress and views
    run = open_demonstration(tmp_path / "run" / "bag", Cell())
    assert run.bag_index.bag.metadata["demonstration"] == str(stack_bag)
    assert all(
        run.bag_index.counts[f"/{topic}"]
        for topic in ("joint_states", "arm/command", "executor/news", "executor/outcome")
    )
    assert not real_commands and {to_ns(message.header.stamp) for message in real_images} <= set(
        live.stamps_ns
    )

    (group,) = json.loads(mir("evaluate", tmp_path / "run", "--json"))["groups"]
    assert (group["manipulator"], group["source"], group["stacked"]["count"]) == (
        "hand",
        "detected (sim cell)",
        1,
    )


@pytest.mark.slow
def test_frozen_cell_stops_the_run(graph, imitate, tmp_path):
    commands = graph.listen(JointTrajectory, "/sim/arm/command")
    cell, executor = imitate()
    wait_until(lambda: len(commands) > 5 or executor.poll() is not None)
    cell.send_signal(signal.SIGSTOP)
    executor.wait_for_exit(1)
    assert read_result(tmp_path / "run")["stop"] in ("stale_joints", "stale_cameras", "stale_encoder")


@pytest.mark.slow
def test_repeated_trials_count_aborts(graph, imitate, tmp_path):
    commands = graph.listen(JointTrajectory, "/sim/arm/command")
    outcomes = graph.listen(String, "/sim/executor/outcome", LATCHED)
    _, executor = imitate(trials=2)
    for trial_count in (1, 2):
        commands.clear()
        wait_until(lambda: len(commands) > 5 or executor.poll() is not None)
        assert executor.poll() is None and graph.call("/sim/executor/stop").success
        wait_until(lambda count=trial_count: len(outcomes) == count)
    executor.wait_for_exit(1)
    summary = json.loads((tmp_path / "run" / "trials.json").read_text())
    assert (summary["trials"], summary["successes"], summary["aborts"]) == (2, 0, {"operator": 2})


@pytest.mark.slow
def test_cancel_service_ends_the_search(graph, stack_bag, tmp_path):
    progress = graph.listen(String, "/sim/sim_bridge/progress")
    graph.start("sim_cell", "/sim")
    graph.start("sim_bridge", "/sim")
    graph.start("encoder", "/sim")
    cancel_client = graph.node.create_client(Trigger, "/sim/sim_bridge/cancel")
    wait_until(
        lambda: cancel_client.service_is_ready() and graph.node.count_publishers("/sim/sim_bridge/progress")
    )
    executor = graph.start("executor", "/sim", demo=stack_bag, out=tmp_path / "run")
    wait_until(lambda: cancel_client.call_async(Trigger.Request()) and executor.poll() is not None)
    assert "cancelled" in executor.wait_for_exit(1)
    assert not read_result(tmp_path / "run")["executed"] and any(
        "cancelled" in line.data for line in progress
    )
