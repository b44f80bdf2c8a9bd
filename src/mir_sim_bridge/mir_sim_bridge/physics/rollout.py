"""Batched rollouts of the floating gripper."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco import rollout

from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_cell.trajectory import PERIOD_S
from mir_sim_bridge.physics.gripper import compute_knuckle_rad
from mir_sim_bridge.physics.model_builder import build_simulation_spec, make_qpos
from mir_utils.parallel import get_core_count

_PARKED = np.array([0, 0, 1, 0, 0, 0, 0.0])
_SETTLE_STEPS = 8


@dataclass(frozen=True, eq=False)
class Rollout:
    """The simulated state after each of N set-points.

    Attributes:
        gripper: (N, 7) the gripper pose, then the finger joint angle.
        poses: (N, K, 7) of the objects.
        basket_force_n: (N,) the contact force between the gripper and the basket.
        hit_obstacle: whether the gripper or an object touched an obstacle.
    """

    gripper: np.ndarray
    poses: np.ndarray
    basket_force_n: np.ndarray
    hit_obstacle: bool


class FloatingSim:
    """Simulates the cell with a floating gripper.

    It is several times faster than `CellSim`, and needs no IK.
    """

    def __init__(self, cell: Cell, objects: ObjectSet, threads: int | None = None) -> None:
        spec = build_simulation_spec(cell, objects, "floating")
        _add_force_sensor(spec, "basket", "tool")
        _add_force_sensor(spec, "obstacles", "world")
        self._model = spec.compile()
        self._data = [mujoco.MjData(self._model) for _ in range(threads or get_core_count())]
        self._substeps = round(PERIOD_S / self._model.opt.timestep)

    def roll_out(
        self,
        motions: Sequence[np.ndarray],
        starts: Sequence[np.ndarray],
        frictions: Sequence[float] | None = None,
    ) -> list[Rollout]:
        """Simulate each of `motions` (N, 7) from its object poses in `starts`, with its friction factor."""
        length = max(map(len, motions))
        set_points = np.stack(
            [np.pad(motion, ((0, length - len(motion)), (0, 0)), "edge") for motion in motions]
        )
        set_points[..., 6] = compute_knuckle_rad(set_points[..., 6])
        previous = np.concatenate([set_points[:, :1], set_points[:, :-1]], axis=1)
        blend = np.linspace(0, 1, self._substeps + 1)[1:, None]
        controls = previous[:, :, None] + blend * (set_points - previous)[:, :, None]

        nq = self._model.nq
        states = np.zeros(
            (len(set_points), mujoco.mj_stateSize(self._model, mujoco.mjtState.mjSTATE_FULLPHYSICS))
        )
        states[:, 1 : 1 + nq] = [
            make_qpos(motion[0, :6], motion[0, 6], poses)
            for motion, poses in zip(motions, starts, strict=True)
        ]
        models = [self._scale_friction(factor) for factor in frictions or [1.0] * len(set_points)]
        states, forces = rollout.rollout(
            models, self._data, states, controls.reshape(len(set_points), -1, 7), chunk_size=1
        )

        qpos = states[:, self._substeps - 1 :: self._substeps, 1 : 1 + nq]
        forces = np.linalg.norm(forces.reshape(len(set_points), length, self._substeps, 2, 3), axis=-1).mean(
            2
        )
        return [
            Rollout(
                q[:n, :7], q[:n, -starts[0].size :].reshape(n, -1, 7), force[:n, 0], bool(force[:n, 1].any())
            )
            for q, force, n in zip(qpos, forces, map(len, motions), strict=True)
        ]

    def settle(self, poses: np.ndarray) -> np.ndarray:
        """Return the equilibrium poses (K, 7) of objects that are released at `poses`."""
        return self.roll_out([np.tile(_PARKED, (_SETTLE_STEPS, 1))], [poses])[0].poses[-1]

    def _scale_friction(self, factor: float) -> mujoco.MjModel:
        if factor == 1:
            return self._model
        model = copy.copy(self._model)
        model.geom_friction[:, 0] *= factor
        return model


def _add_force_sensor(spec: mujoco.MjSpec, body: str, subtree: str) -> None:
    force_only, net_force, one_slot = 1 << 1, 3, 1
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_BODY,
        objname=body,
        reftype=mujoco.mjtObj.mjOBJ_XBODY,
        refname=subtree,
        intprm=(force_only, net_force, one_slot),
    )
