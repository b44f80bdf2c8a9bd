"""Runner on the simulated cell without ROS: what is stored when a run ends, and the success criteria."""

import json
from contextlib import closing, nullcontext

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet, SceneObject
from mir_cell.scene import Goals, Move, Scene, make_poses
from mir_cell.shape import Shape
from mir_experiments.benchmark.closed_loop import Harness
from mir_sim_bridge.fake_hardware import SimulatedCell
from mir_tracking_agent.execution import runner as runner_module
from mir_tracking_agent.execution.run_results import check_end_poses
from mir_tracking_agent.execution.runner import Runner, RunSettings
from mir_utils.errors import InputError


class FailingConnection:
    """The simulated cell, with a planner that raises `error`."""

    def __init__(self, simulated_cell, harness, error):
        self.arm, self._harness, self._error, self.outcomes = simulated_cell.arm, harness, error, []

    def reset_objects(self, scene):
        self.arm.reset(scene.poses)

    def connect(self, objects, needs_arm):
        return self._harness

    def plan(self, *_):
        raise self._error

    def record(self, *_):
        return nullcontext()

    def publish_outcome(self, outcome):
        self.outcomes.append(outcome)

    def publish_detected(self, detected):
        pass


@pytest.mark.parametrize(
    "error", [InputError("bad frame"), RuntimeError("bad frame"), KeyboardInterrupt("bad frame")]
)
def test_reason_is_stored_even_if_report_cannot_be_written(error, encoder, stack_bag, tmp_path, monkeypatch):
    def fail_to_write(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(runner_module.result_files, "write_outputs", fail_to_write)
    with closing(SimulatedCell(Cell(), DEFAULT_OBJECTS, seed=0)) as simulated_cell:
        harness = Harness(simulated_cell, encoder)
        connection = FailingConnection(simulated_cell, harness, error)
        runner = Runner(Cell(), connection, harness, RunSettings(is_simulated=True, execute=True))
        with pytest.raises(OSError if isinstance(error, InputError) else type(error)):
            runner.imitate(stack_bag, tmp_path / "run")
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert not result["success"] and "bad frame" in result["reason"] == connection.outcomes[0]["reason"]
    assert simulated_cell.arm.stop_reason.code == "abandoned"


@pytest.mark.parametrize(
    ("shift_m", "yaw_deg", "expected"),
    [(0.01, 10, None), (0, 180, None), (-0.1, 0, "100 mm from"), (0, 90, "90° from")],
)
def test_end_poses_are_compared_modulo_symmetry(shift_m, yaw_deg, expected):
    objects = ObjectSet([SceneObject("bar", Shape.box((0.1, 0.03, 0.03)), (200, 200, 0))])
    path = np.array([[x_m, 0, 0.063, 1, 0, 0, 0] for x_m in (0.55, 0.65)])
    push = Move(0, np.arange(2.0), path, False, None)
    goals = Goals(Scene(objects, path[:1]), (push,), np.zeros(0), np.zeros(0))
    end_pose = make_poses(
        np.array([0.65 + shift_m, 0, 0.063]), Rotation.from_euler("z", yaw_deg, degrees=True)
    )
    reason = check_end_poses(goals, Scene(objects, end_pose[None]))
    assert reason is None if expected is None else expected in reason


@pytest.mark.parametrize("count", [1, 8])
def test_simulated_cell_holds_any_object_count(count):
    objects = ObjectSet(SceneObject(f"o{i}", Shape.box((0.04,) * 3), (30 * i, 200, 0)) for i in range(count))
    with closing(SimulatedCell(Cell(), DEFAULT_OBJECTS, seed=0)) as simulated_cell:
        simulated_cell.replace_objects(objects)
        assert simulated_cell.arm.sim.poses[:, 2] == pytest.approx(
            Cell().basket.position_m[2] + 0.02, abs=0.002
        )
        assert len(simulated_cell.arm.sim.poses) == count and simulated_cell.capture_pair().shape[0] == 2
