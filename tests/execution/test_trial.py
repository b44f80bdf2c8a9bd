"""The executor's loop, on the simulated cell and through the real driver."""

from contextlib import closing

import numpy as np
import pytest
from fake_cell.rig import Rig

from mir_cell.arm import MotionStoppedError
from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.robots.sawyer import NEUTRAL_RAD
from mir_experiments.benchmark.closed_loop import Harness
from mir_experiments.benchmark.ground_truth import compute_true_stacks
from mir_perception.detectors.success import score_pairs
from mir_perception.imaging.stereo import StereoPair
from mir_perception.tracking.move_segmentation import extract_goals
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.fake_hardware import SimulatedCell
from mir_sim_bridge.plan import PlanningOptions
from mir_sim_bridge.tracker_plugins import load_tracker
from mir_tracking_agent.execution.scene_monitor import SceneMonitor
from mir_tracking_agent.execution.trial import Trial
from mir_tracking_agent.scene_check import SceneError
from mir_utils.errors import JobError

VIEW_STRIDE = 4


@pytest.fixture(scope="module")
def goals(stack_demonstration, encoder):
    return extract_goals(
        observe_objects(
            stack_demonstration.pairs, stack_demonstration.cameras, DEFAULT_OBJECTS, Cell().basket, encoder
        ),
        Cell().basket,
    )


@pytest.fixture(scope="module")
def first_plan(goals):
    return plan_motion(goals, NEUTRAL_RAD)


@pytest.fixture
def planner(first_plan):
    """Returns `first_plan` once, and then plans."""
    cached_plans = [first_plan]
    return lambda *arguments: cached_plans.pop() if cached_plans else plan_motion(*arguments)


@pytest.fixture
def simulated_cell(stack_demonstration, first_plan):
    """The arm is at the plan's start already, which saves the slow approach."""
    with closing(SimulatedCell(Cell(), DEFAULT_OBJECTS, seed=0)) as simulated_cell:
        simulated_cell.arm.reset(stack_demonstration.poses[0], first_plan.trajectory.joints_rad[0])
        yield simulated_cell


class SparseHarness(Harness):
    """Without a hand it renders one view in `VIEW_STRIDE`, since rendering takes most of a trial's time."""

    poll_count = 0

    def poll_view(self):
        self.poll_count += 1
        is_due = self.poll_count % VIEW_STRIDE == 0 or self._simulated_cell.hand
        return super().poll_view() if is_due else None


def plan_motion(goals, near_rad):
    return load_tracker("sampling").plan(goals, Cell(), PlanningOptions(attempts=1), near_rad)


def create_trial(simulated_cell, encoder, inject_disturbance=lambda _: None):
    harness = SparseHarness(simulated_cell, encoder, inject_disturbance)
    return harness.create_trial(Cell()), harness


def is_airborne(simulated_cell, index):
    return simulated_cell.arm.get_state().holding and simulated_cell.arm.sim.poses[index, 2] > 0.12


@pytest.mark.slow
def test_slip_causes_replan_and_stack_is_completed(
    simulated_cell, goals, planner, encoder, stack_demonstration
):
    top, slips = goals.moves[0].index, []

    def drop_object(period):
        if not slips and is_airborne(simulated_cell, top):
            slips.append(period)
            simulated_cell.arm.displace_object(
                top, stack_demonstration.poses[0, top, :3] - simulated_cell.arm.sim.poses[top, :3]
            )

    trial, _ = create_trial(simulated_cell, encoder, drop_object)
    trial.run(goals, planner)
    assert "slipped" in trial.replans[0]
    assert simulated_cell.arm.sim.find_stacks() == compute_true_stacks(
        stack_demonstration.poses, DEFAULT_OBJECTS, Cell()
    )


def test_displaced_object_ends_trial_when_replans_are_exhausted(simulated_cell, goals, planner, encoder):
    base = goals.moves[0].support
    inward_m = (np.array([0.6, 0, 0]) - goals.start.positions_m[base]) * (1, 1, 0)

    def displace_support(period):
        if period == 3:
            simulated_cell.arm.displace_object(base, 0.03 * inward_m / np.linalg.norm(inward_m))

    trial, _ = create_trial(simulated_cell, encoder, displace_support)
    with pytest.raises(JobError, match=r"not where it was expected\. Gave up"):
        trial.run(goals, planner, max_replans=0)
    assert simulated_cell.arm.stop_reason and not simulated_cell.arm.sim.find_stacks()


def test_intrusion_stops_arm_which_holds_until_operator_confirms(simulated_cell, goals, planner, encoder):
    top, intrusions = goals.moves[0].index, []

    def insert_hand(period):
        if not intrusions and is_airborne(simulated_cell, top):
            intrusions.append(period)
            simulated_cell.insert_hand()

    trial, harness = create_trial(simulated_cell, encoder, insert_hand)
    with pytest.raises(MotionStoppedError, match="hand"):
        trial.run(goals, planner)
    assert harness.periods - intrusions[0] < 5

    harness.confirm = lambda *_: False
    trial.release_and_park()
    for _ in range(20):
        simulated_cell.arm.advance()
    assert is_airborne(simulated_cell, top)

    harness.confirm, joints_rad = lambda *_: True, simulated_cell.arm.get_state().joints_rad
    with pytest.raises(MotionStoppedError, match="hand"):  # It releases, and refuses to park.
        trial.release_and_park()
    assert (
        not simulated_cell.arm.get_state().holding
        and simulated_cell.arm.get_state().joints_rad == pytest.approx(joints_rad, abs=0.01)
    )
    simulated_cell.hand.clear()
    trial.release_and_park()
    assert simulated_cell.arm.sim.pinch_m[2] > 0.28


def test_support_removed_during_carry_stops_arm_which_keeps_holding(simulated_cell, goals, planner, encoder):
    move, removal_periods = goals.moves[0], []

    def remove_support(period):
        if not removal_periods and is_airborne(simulated_cell, move.index):
            removal_periods.append(period)
            simulated_cell.arm.displace_object(move.support, np.array([3.0, 0, 0]))

    trial, _ = create_trial(simulated_cell, encoder, remove_support)
    with pytest.raises(MotionStoppedError, match=f"{DEFAULT_OBJECTS.names[move.support]} object is gone"):
        trial.run(goals, planner)
    assert simulated_cell.arm.stop_reason.code == "support_missing" and is_airborne(
        simulated_cell, move.index
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("hand", "hand"),
        ("motionless hand", "hand"),
        ("stacked", "Take .* off"),
        ("missing", "missing"),
        ("unreachable", "out of reach"),
    ],
)
def test_unsuitable_scene_is_refused_before_arm_starts(
    simulated_cell, goals, planner, encoder, stack_demonstration, change, cause
):
    poses = stack_demonstration.poses[-1 if change == "stacked" else 0].copy()
    flat_on_a_wall = (0.435, 0, 0.096, np.cos(0.2225), 0, np.sin(0.2225), 0)
    elsewhere = {"missing": (3, 0, 0, 1, 0, 0, 0), "unreachable": flat_on_a_wall}
    poses[goals.moves[0].index] = elsewhere.get(change, poses[goals.moves[0].index])
    simulated_cell.arm.reset(poses)
    trial, harness = create_trial(simulated_cell, encoder)
    if change == "motionless hand":
        simulated_cell.insert_hand()
    elif change == "hand":
        harness.confirm = lambda *_: simulated_cell.insert_hand() or True
    with pytest.raises((SceneError, MotionStoppedError), match=cause):
        trial.run(goals, planner)
    assert not trial.started and harness.periods == 0


@pytest.mark.slow
def test_trial_through_driver_ends_in_detected_stack(
    simulated_cell, goals, planner, encoder, stack_demonstration
):
    pairs = []

    class DriverHarness(SparseHarness):
        speed = 0.75

        def wait(self):
            rig.wait(0.05)

        def poll_view(self):
            if view := super().poll_view():
                pairs.append(StereoPair(rig.get_time_s(), view.images))
            return view

    with Rig(sim=simulated_cell.arm.sim, poses=stack_demonstration.poses[0]) as rig:
        harness = DriverHarness(simulated_cell, encoder)
        monitor = SceneMonitor(harness, encoder, rig.cell, DEFAULT_OBJECTS)
        Trial(rig.cell, rig.connect_client(), monitor, harness).run(goals, planner)
    detected = score_pairs(pairs, simulated_cell.cameras, DEFAULT_OBJECTS, Cell().basket, encoder).encoder
    assert (
        detected.stacks
        == simulated_cell.arm.sim.find_stacks()
        == compute_true_stacks(stack_demonstration.poses, DEFAULT_OBJECTS, Cell())
    )
    assert detected.lifted == goals.lifted
