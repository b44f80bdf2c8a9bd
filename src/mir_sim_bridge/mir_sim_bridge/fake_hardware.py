"""A simulated cell, which differs from the planner's model as a real one would."""

from __future__ import annotations

import threading
from collections import deque
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from mir_cell.arm import ArmState, MotionStoppedError
from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet
from mir_cell.robots.sawyer import JOINT_RANGE_RAD, JOINT_SPEED_RAD_S, STROKE_M
from mir_cell.trajectory import PERIOD_S
from mir_perception.imaging.rectification import get_cell_views
from mir_sim_bridge.physics import gripper
from mir_sim_bridge.physics.arm_simulator import ROBOT, CellSim
from mir_sim_bridge.planning.approach import compute_parked_joints_rad
from mir_sim_bridge.rendering.scene_renderer import SceneRenderer
from mir_sim_bridge.synthetic import colours, domains, manipulator_geometry
from mir_sim_bridge.synthetic.demonstration_renderer import MANIPULATORS, Conditions, sample_scenery
from mir_sim_bridge.synthetic.demonstrator import Demonstrator

_FRICTION_RANGE = (0.7, 1.3)
_STREAM = 2**31 + 1  # Separates its random stream from those of demonstrations and training data.
_SETTLE_PERIODS = 10
_WATCHDOG_PERIODS = 60  # Far longer than the real driver's: simulated time pauses without set-points.
_STALL_M = 0.004
_OPENING_TOLERANCE_M = 0.001
_ACTIVATION_PERIODS = 10
_MIN_NOISE_LEVEL = 1.0  # A real sensor's noise never vanishes, and identical images count as frozen.
_ROW_SPACING_M = 0.02


@dataclass(frozen=True)
class TrackingErrorSettings:
    """Joint errors, fitted to the logs of a physical Sawyer. The model's servos add a lag of 0.1 s.

    Attributes:
        bias_rad: standard deviation of a constant offset that the encoders do not measure.
        noise_rad, noise_per_speed_s: standard deviation of a Gauss-Markov error while the arm moves: the
            first, plus the second times the fastest joint's speed.
    """

    bias_rad: float = 0.0015
    noise_rad: float = 0.001
    noise_per_speed_s: float = 0.004
    correlation_time_s: float = 0.25


class SimulatedArm:
    """An `Arm` in MuJoCo. `command` and `stop` may be called from other threads than `advance`."""

    def __init__(
        self,
        cell: Cell,
        objects: ObjectSet,
        friction: float = 1.0,
        seed: int = 0,
        errors: TrackingErrorSettings | None = None,
    ) -> None:
        self._cell, self._friction, self._home_rad = cell, friction, compute_parked_joints_rad(cell)
        self._errors, self._rng = errors or TrackingErrorSettings(), np.random.default_rng([_STREAM, seed, 1])
        self._bias_rad = self._rng.normal(0, self._errors.bias_rad, 7)
        self._lock = threading.RLock()
        self._queue: deque[tuple[np.ndarray, float]] = deque()
        self.stop_reason: MotionStoppedError | None = None
        self.replace_objects(objects)

    def replace_objects(self, objects: ObjectSet) -> None:
        """Park the arm, and put `objects` on the floor in a grid."""
        column_count = min(len(objects), 3)
        pitch_m = max(np.ptp(shape.vertices_m, axis=0)[:2].max() for shape in objects.shapes) + _ROW_SPACING_M
        grid_m = pitch_m * np.column_stack(np.divmod(np.arange(len(objects)), column_count))
        heights_m = [0.005 - shape.vertices_m[:, 2].min() for shape in objects.shapes]
        positions_m = np.column_stack([grid_m - grid_m.max(0) / 2, heights_m]) + self._cell.basket.position_m
        with self._lock:
            self.sim = CellSim(self._cell, objects)
            self.reset(np.hstack([positions_m, np.tile((1, 0, 0, 0), (len(objects), 1))]))

    def reset(self, poses: np.ndarray, joints_rad: np.ndarray | None = None) -> None:
        """Set the arm to `joints_rad`, by default parked, and release the objects at `poses` (K, 7)."""
        joints_rad = self._home_rad if joints_rad is None else joints_rad
        with self._lock:
            self.stop_reason = MotionStoppedError("not_started", "The arm has not been started.")
            self._queue.clear()
            self._set_point, self._noise_rad = (joints_rad, STROKE_M), np.zeros(7)
            self._moving, self._idle_periods, self._activation_periods = False, 0, 0
            self.sim.reset(joints_rad + self._bias_rad, STROKE_M, poses, self._friction)
            for _ in range(_SETTLE_PERIODS):
                self.sim.step(joints_rad + self._bias_rad, STROKE_M)

    def displace_object(self, index: int, shift_m: np.ndarray) -> None:
        """Displace object `index` instantly."""
        with self._lock:
            self.sim.data.qpos[-self.sim.poses.size :].reshape(-1, 7)[index, :3] += shift_m
            mujoco.mj_forward(self.sim.model, self.sim.data)

    def get_state(self) -> ArmState:
        with self._lock:
            opening_m = gripper.compute_opening_m(self.sim.knuckle_rad)
            stalled = (
                opening_m - self._set_point[1] > _STALL_M and self.sim.compute_contacts()[ROBOT, :ROBOT].any()
            )
            return ArmState(self.sim.joints_rad - self._bias_rad, opening_m, bool(stalled))

    def start(self) -> None:
        """Accept set-points at once, with no activation."""
        self.stop_reason = None

    def request_start(self) -> None:
        with self._lock:
            self.stop_reason = MotionStoppedError("not_started", "The gripper is being activated.")
            self._activation_periods = _ACTIVATION_PERIODS

    def stop(self, code: str, message: str) -> None:
        with self._lock:
            self._queue.clear()
            self._moving, self._activation_periods = False, 0
            if self.stop_reason is None or self.stop_reason.code == "not_started":
                self.stop_reason = MotionStoppedError(code, message)

    def command(self, joints_rad: np.ndarray, opening_m: float) -> None:
        """Queue a set-point for `advance`."""
        with self._lock:
            previous_rad = (self._queue[-1] if self._queue else self._set_point)[0]
            if not np.isfinite([*joints_rad, opening_m]).all():
                self.stop("bad_command", "A set-point was not finite.")
            elif not -_OPENING_TOLERANCE_M <= opening_m <= STROKE_M + _OPENING_TOLERANCE_M:
                self.stop("bad_command", f"The opening {opening_m:g} m is outside 0 to {STROKE_M} m.")
            elif (joints_rad < JOINT_RANGE_RAD[:, 0]).any() or (joints_rad > JOINT_RANGE_RAD[:, 1]).any():
                self.stop("joint_limit", "A set-point was beyond a joint's range.")
            elif (abs(joints_rad - previous_rad) > JOINT_SPEED_RAD_S * PERIOD_S).any():
                self.stop("speed_limit", "A set-point was too far from the one before.")
            if self.stop_reason:
                raise self.stop_reason
            self._queue.append((joints_rad, opening_m))

    def advance(self) -> None:
        """Simulate one period per queued set-point, or one idle period if the arm is at rest.

        A slow computer therefore changes a motion's wall-clock duration, but not its outcome.
        """
        with self._lock:
            self._idle_periods = self._idle_periods + 1 if self._moving and not self._queue else 0
            if self._idle_periods > _WATCHDOG_PERIODS:
                self.stop("commands_lost", "The set-points ceased in the middle of a motion.")
            if self._activation_periods:
                self._activation_periods -= 1
                self.stop_reason = self.stop_reason if self._activation_periods else None
            while self._queue or not self._moving:
                speed_rad_s = 0.0
                if self._queue:
                    speed_rad_s = abs(self._queue[0][0] - self._set_point[0]).max() / PERIOD_S
                    self._moving, self._set_point = bool(speed_rad_s), self._queue.popleft()
                self._update_noise(speed_rad_s)
                self.sim.step(self._set_point[0] + self._bias_rad + self._noise_rad, self._set_point[1])
                if (force_n := self.sim.compute_basket_force_n()) > self._cell.limits.contact_force_n:
                    self.stop("collision", f"The arm pressed on the basket with {force_n:.0f} N.")
                if not self._queue:
                    return

    def step(self, joints_rad: np.ndarray, opening_m: float) -> None:
        self.command(joints_rad, opening_m)
        self.advance()

    def _update_noise(self, speed_rad_s: float) -> None:
        errors = self._errors
        decay = np.exp(-PERIOD_S / errors.correlation_time_s)
        std_rad = errors.noise_rad + errors.noise_per_speed_s * speed_rad_s if speed_rad_s else 0.0
        self._noise_rad = decay * self._noise_rad + self._rng.normal(0, std_rad * np.sqrt(1 - decay**2), 7)


class SimulatedCell:
    """An arm and two cameras, whose appearance, friction and calibration error are sampled from a seed.

    Use it from one thread, and close it.

    Attributes:
        cameras: the reported calibration, which includes an error.
        hand: the geometry of an intruding hand. It is rendered, and has no collisions.
    """

    def __init__(self, cell: Cell, objects: ObjectSet, seed: int) -> None:
        self._cell, self.objects = cell, objects
        self._rng = rng = np.random.default_rng([_STREAM, seed])
        self.arm = SimulatedArm(cell, objects, rng.uniform(*_FRICTION_RANGE), seed)
        conditions = Conditions()
        self._true_cameras = domains.displace_cameras(
            rng, get_cell_views(cell), conditions.displacement_m, cell.basket.position_m
        )
        self.cameras = domains.displace_cameras(rng, self._true_cameras, conditions.calibration_error_m)
        self._textures, appearance, effects = sample_scenery(rng, MANIPULATORS["robot"])
        self._effects = replace(effects, noise=max(effects.noise, _MIN_NOISE_LEVEL))
        self.basket_rgb = colours.sample_grey(rng)  # The real basket is grey.
        self._appearance = replace(appearance, basket_rgb=self.basket_rgb[None])
        self._renderer = self._create_renderer()
        self.hand: list[manipulator_geometry.Part] = []

    def replace_objects(self, objects: ObjectSet) -> None:
        """Park the arm, and replace the current objects with `objects`."""
        self._renderer.close()
        self.objects = objects
        self.arm.replace_objects(objects)
        self._renderer = self._create_renderer()

    def _create_renderer(self) -> SceneRenderer:
        renderer = SceneRenderer(self._cell, self.objects, self._textures)
        # The drawn colours are variations of red, green and blue, so any other object keeps its own.
        is_default = self.objects.names == DEFAULT_OBJECTS.names
        renderer.set_appearance(
            self._appearance if is_default else replace(self._appearance, object_rgba=None)
        )
        return renderer

    def close(self) -> None:
        self._renderer.close()

    def scatter(self) -> None:
        """Park the arm, and put the objects at random positions."""
        self.arm.reset(Demonstrator(self._cell, self.objects, self._rng).finish_episode().poses[0])

    def insert_hand(self) -> None:
        """Add a hand of random appearance at a random position over the floor."""
        self.hand = manipulator_geometry.build_intruder(self._rng, np.array(self._cell.basket.position_m))

    def capture_pair(self) -> np.ndarray:
        """Return both current views (2, H, W, 3)."""
        self._renderer.set_state(self.arm.sim.data.qpos, self.hand)
        views = (self._renderer.render_rgb(camera) for camera in self._true_cameras)
        return np.stack([self._effects.apply(view, self._rng) for view in views])
