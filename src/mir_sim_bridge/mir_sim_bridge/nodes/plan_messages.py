"""Goals and plans, to and from the messages of `mir_interfaces`."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence

import numpy as np
from geometry_msgs.msg import Pose
from mir_interfaces import msg
from std_msgs.msg import Header

from mir_cell.object_serialization import deserialize_objects, serialize_objects
from mir_cell.scene import Goals, Move, Scene, get_stack_names
from mir_cell.trajectory import Trajectory
from mir_ros.conversions import make_pose, make_trajectory, read_pose
from mir_sim_bridge.plan import CurvePoint, Plan
from mir_utils.diagnostics import RunWarning
from mir_utils.errors import InputError

_NO_GRASP = -1


def make_goals_message(goals: Goals) -> msg.Goals:
    demonstration_start = goals.demonstration_start
    return msg.Goals(
        objects=array("B", serialize_objects(goals.objects)),
        start_poses=_make_poses(goals.start.poses),
        moves=[
            msg.Move(
                index=int(move.index),
                time_s=move.time_s.tolist(),
                poses=_make_poses(move.poses),
                lifted=bool(move.lifted),
                supports=list(map(int, move.supports)),
                carried_indices=list(map(int, move.carried_indices)),
            )
            for move in goals.moves
        ],
        stacks=[
            msg.Support(top=top, bottom=bottom)
            for top, bottom in get_stack_names(goals.stacks, goals.objects.names)
        ],
        released=bool(goals.released),
        time_s=goals.time_s.tolist(),
        embeddings=array("f", goals.embeddings.astype(np.float32).tobytes()),
        encoder=goals.encoder,
        located=bool(goals.located),
        demonstration_start_poses=_make_poses(demonstration_start.poses) if demonstration_start else [],
        skipped_move_count=goals.skipped_move_count,
        warnings=_make_warnings(goals.warnings),
    )


def read_goals(message: msg.Goals) -> Goals:
    """Return the goals in a message. Raise `InputError` if its fields are inconsistent."""
    objects = deserialize_objects(bytes(message.objects))

    def read_scene(poses: Sequence[Pose]) -> Scene:
        return Scene(objects, _read_poses(poses).reshape(len(objects), 7))

    def read_move(move: msg.Move) -> Move:
        if max(move.index, *move.supports, *move.carried_indices, 0) >= len(objects) or len(move.time_s) < 2:
            raise ValueError(f"a move needs 2 or more poses, and object indices below {len(objects)}")
        support, *other_supports = move.supports or [None]
        poses = _read_poses(move.poses).reshape(len(move.time_s), 7)
        carried_indices = tuple(move.carried_indices)
        return Move(
            move.index,
            np.array(move.time_s),
            poses,
            move.lifted,
            support,
            carried_indices,
            tuple(other_supports),
        )

    try:
        goal_count, names, original = len(message.time_s), objects.names, message.demonstration_start_poses
        return Goals(
            start=read_scene(message.start_poses),
            moves=tuple(map(read_move, message.moves)),
            time_s=np.array(message.time_s),
            embeddings=np.array(message.embeddings, np.float32).reshape(goal_count, -1 if goal_count else 0),
            stacks=frozenset((names.index(pair.top), names.index(pair.bottom)) for pair in message.stacks),
            released=message.released,
            encoder=message.encoder,
            located=message.located,
            warnings=_read_warnings(message.warnings),
            demonstration_start=read_scene(original) if original else None,
            skipped_move_count=message.skipped_move_count,
        )
    except ValueError as error:
        raise InputError(f"The Goals message is inconsistent: {error}.") from error


def make_plan_message(plan: Plan, header: Header) -> msg.Plan:
    return msg.Plan(
        trajectory=make_trajectory(plan.trajectory, header),
        poses=_make_poses(plan.poses.reshape(-1, 7)),
        move_end_indices=list(map(int, plan.move_end_indices)),
        grasp_indices=[_NO_GRASP if index is None else int(index) for index in plan.grasp_indices],
        success_rate=float(plan.success_rate),
        attempts=plan.attempts,
        curve_seconds=[float(point.seconds) for point in plan.curve],
        curve_steps=[int(point.steps) for point in plan.curve],
        curve_reached=[int(point.reached) for point in plan.curve],
        curve_goals=[int(point.goals) for point in plan.curve],
    )


def read_plan(message: msg.Plan) -> Plan:
    waypoints = np.array([point.positions for point in message.trajectory.points])
    curve = (message.curve_seconds, message.curve_steps, message.curve_reached, message.curve_goals)
    return Plan(
        trajectory=Trajectory(waypoints[:, :7], waypoints[:, 7]),
        poses=_read_poses(message.poses).reshape(len(waypoints), -1, 7),
        move_end_indices=tuple(message.move_end_indices),
        grasp_indices=tuple(None if index == _NO_GRASP else index for index in message.grasp_indices),
        success_rate=message.success_rate,
        attempts=message.attempts,
        curve=tuple(CurvePoint(*values) for values in zip(*curve, strict=True)),
    )


def _make_poses(poses: np.ndarray) -> list[Pose]:
    return [make_pose(pose) for pose in poses]


def _read_poses(poses: Sequence[Pose]) -> np.ndarray:
    return np.array([read_pose(pose) for pose in poses])


def _make_warnings(warnings: Iterable[RunWarning]) -> list[msg.Warning]:
    return [msg.Warning(code=warning.code, message=warning.message) for warning in warnings]


def _read_warnings(messages: Iterable[msg.Warning]) -> tuple[RunWarning, ...]:
    return tuple(RunWarning(message.code, message.message) for message in messages)
