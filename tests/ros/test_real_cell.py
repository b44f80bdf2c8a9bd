"""The nodes of a real cell, on the real driver, with a fake robot and fake cameras."""

import json
import sys

import numpy as np
import pytest
from fake_cell.controller import solve_joints_rad
from fake_cell.rig import Rig
from ros_graph import Cameras, wait_until
from std_msgs.msg import String

from mir_cell.cell import Cell, save_cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_perception.imaging.camera_effects import CameraEffects
from mir_ros.node import LATCHED
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.rendering.scene_renderer import SceneRenderer

# Two cores that also simulate the arm and the cameras delay frames by more than the real timeout.
# tests/execution/test_sensor_faults.py checks that one, on a simulated clock.
LONGER_TIMEOUT = "import mir_tracking_agent.execution.sensor_monitor as monitor; monitor.TIMEOUT_S = 0.6; "


@pytest.fixture
def real_cell(graph, stack_demonstration, stack_bag, tmp_path):
    """The rig, a function that starts the cell's nodes, and the cell file."""
    with SceneRenderer(Cell(), DEFAULT_OBJECTS) as renderer:
        renderer.set_state(make_qpos(solve_joints_rad(0.6, 0, 0.3), 0.085, stack_demonstration.poses[0]))
        views = [renderer.render_rgb(camera) for camera in stack_demonstration.cameras]
    with Rig(
        Cell(robot={"calibrated": True}).with_cameras(stack_demonstration.cameras),
        poses=stack_demonstration.poses[0],
    ) as rig:
        rig.start_real_time_loop()
        save_cell(rig.cell, path := tmp_path / "cell.yaml")

        def start(execute):
            rng = np.random.default_rng(0)
            cameras = Cameras(graph, lambda: [CameraEffects(noise=2).apply(view, rng) for view in views])
            graph.start("sawyer_arm", cell=path, execute=execute)
            graph.start("sim_bridge", cell=path)
            graph.start("encoder", cell=path)
            return cameras, graph.start(
                "executor",
                prelude=LONGER_TIMEOUT,
                cell=path,
                demo=stack_bag,
                out=tmp_path / "run",
                execute=execute,
            )

        yield rig, start, path


def read_result(tmp_path):
    return json.loads((tmp_path / "run" / "result.json").read_text())


def assert_untouched(rig):
    assert rig.controller.command_count == rig.fingers.sweep_count == 0 and not rig.fingers.writes


@pytest.mark.slow
def test_executor_without_execute_plans_from_the_live_scene_and_does_not_move(real_cell, graph, tmp_path):
    rig, start, _ = real_cell
    _, executor = start(execute=False)
    assert "Nothing moves without execute:=true" in executor.wait_for_exit(0)
    assert not graph.call("/arm/start").success
    result = read_result(tmp_path)
    assert result["success"] and not result["executed"] and not result["simulated"]
    assert_untouched(rig)


@pytest.mark.smoke
def test_nothing_moves_unless_the_open_question_is_confirmed(real_cell, graph, tmp_path):
    rig, start, _ = real_cell
    questions = graph.listen(String, "/executor/question", LATCHED)
    _, executor = start(execute=True)
    assert not graph.call("/executor/confirm").success
    wait_until(lambda: questions or executor.poll() is not None)
    assert (tmp_path / "run" / "report.html").exists()
    graph.call("/executor/stop")
    executor.wait_for_exit(1)
    assert read_result(tmp_path)["stop"] == "declined"
    assert_untouched(rig)


@pytest.mark.slow
def test_nothing_moves_with_two_publishers_on_a_camera(real_cell, graph, stack_demonstration, tmp_path):
    rig, start, _ = real_cell
    Cameras(graph, lambda: stack_demonstration.pairs[0].images).silent |= {0, 1}
    _, executor = start(execute=True)
    assert "has 2 publishers" in executor.wait_for_exit(1)
    assert_untouched(rig)


@pytest.mark.slow
def test_camera_timeout_stops_the_arm(real_cell, graph, tmp_path, record_property):
    rig, start, _ = real_cell
    questions = graph.listen(String, "/executor/question", LATCHED)
    cameras, executor = start(execute=True)
    wait_until(lambda: questions or executor.poll() is not None)
    assert graph.call("/executor/confirm").success
    wait_until(lambda: rig.controller.command_count or executor.poll() is not None)
    wait_until(lambda: rig.controller.last_motion_s == rig.get_time_s() or executor.poll() is not None)
    cameras.silent.add(0)
    camera_stop_s = rig.get_time_s()
    executor.wait_for_output("Park the arm")
    wait_until(lambda: rig.get_time_s() > camera_stop_s + 2)
    record_property("seconds_to_standstill", rig.controller.last_motion_s - camera_stop_s)
    assert rig.controller.last_motion_s < camera_stop_s + 1
    graph.call("/executor/stop")
    executor.wait_for_exit(1)
    assert read_result(tmp_path)["stop"] == "stale_cameras"


@pytest.mark.parametrize("name", ["sawyer_arm", pytest.param("executor", marks=pytest.mark.slow)])
def test_nothing_moves_under_an_unmeasured_cell_or_simulated_time(
    real_cell, graph, cell_file, name, tmp_path
):
    rig, _, _ = real_cell
    save_cell(rig.cell, measured := tmp_path / "measured.yaml")
    save_cell(
        rig.cell.model_copy(update={"robot": rig.cell.robot.model_copy(update={"calibrated": False})}),
        cell_file,
    )
    assert "not calibrated" in graph.start(name, cell=cell_file, execute=True).wait_for_exit(2)
    assert "simulated time" in graph.start(
        name, cell=measured, execute=True, use_sim_time=True
    ).wait_for_exit(2)
    assert_untouched(rig)


@pytest.mark.slow
def test_doctor_passes_a_healthy_cell_and_names_each_fault(real_cell, graph, stack_demonstration):
    rig, _, path = real_cell
    cameras = Cameras(graph, lambda: stack_demonstration.pairs[0].images)

    def run_doctor(status=1):
        code = "from mir_cli.main import main; raise SystemExit(main())"
        output = graph.run(sys.executable, "-c", code, "doctor", "--cell", str(path), "--json").wait_for_exit(
            status
        )
        return {
            finding["check"]: finding["text"]
            for finding in json.loads(output)["findings"]
            if not finding["ok"]
        }

    assert not run_doctor(status=0)  # The fake robot's clock is years off.
    rig.faults.add("estop")
    rig.fingers.fault = 0x0E
    cameras.silent.add(1)
    failures = run_doctor()
    assert set(failures) == {"robot", "gripper", "cameras"}
    assert "front_right/image_raw is silent" in failures["cameras"]
    assert_untouched(rig)
