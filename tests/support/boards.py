"""Images of the printed board, ray-traced through a known lens, and touches of it by a known tool."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.camera import CAMERA_NAMES, Camera
from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.robots.sawyer import STROKE_M
from mir_demo_capture.rosbag.writer import create_bag
from mir_hardware.calibration import board
from mir_hardware.calibration.touch_probe import BOARD_TOUCHES, EDGE_TOUCHES, ProbePoints
from mir_sim_bridge.physics.gripper import compute_reach_m
from mir_sim_bridge.planning.cartesian_trajectory import get_gripper_orientation
from mir_sim_bridge.planning.ik import ArmKinematics

_PX_PER_SQUARE, _MARGIN_PX = 120, 60
_FACE_UP = Rotation.from_euler("x", np.pi)


def create_board_pose(rotation, centre_m):
    matrix = np.eye(4)
    matrix[:3] = np.column_stack(
        [rotation.as_matrix(), centre_m - rotation.apply(board.OUTER_CORNERS_M.mean(0))]
    )
    return matrix


class CalibrationFixture:
    """A cell whose truth is known. `scale` is how much larger than nominal the board was printed."""

    def __init__(self, seed, width_px=640, scale=0.98):
        self.rng = rng = np.random.default_rng(seed)
        self.scale = scale
        basket = {"position_m": (0.61, 0.015, 0.045), "yaw_rad": 0.1, "floor_m": (0.25, 0.27)}
        self.cell = Cell(basket=basket, tool={"pinch_offset_m": 0.215, "yaw_rad": 0.52})
        self._kinematics, self._exact_touches = ArmKinematics(self.cell), {}
        self.cameras = [self._sample_camera(ideal, width_px) for ideal in CANONICAL_CAMERAS]
        self.final_pose = create_board_pose(
            Rotation.from_euler("z", rng.uniform(1.3, 1.8)) * _FACE_UP, (0.61, 0.01, 0.05)
        )
        paper = cv2.copyMakeBorder(
            board.render_pattern(_PX_PER_SQUARE), *[_MARGIN_PX] * 4, cv2.BORDER_CONSTANT, value=255
        )
        self._paper = cv2.GaussianBlur(paper, (0, 0), 1.0)
        self._rays = [self._compute_subpixel_rays(camera) for camera in self.cameras]

    def record_bag(self, path, view_count=40, tilt_rad=0.45, final_poses=None):
        """Move the board before each camera in turn, then leave it at `final_pose` or `final_poses`."""
        poses = [self._sample_board_pose(self.cameras[n % 2], tilt_rad) for n in range(view_count)]
        with create_bag(path) as bag:
            for index, pose in enumerate([*poses, *(final_poses or [self.final_pose] * 4)]):
                for side, name in enumerate(CAMERA_NAMES):
                    bag.write_frame(name, self.render_image(side, pose), "png", 10**9 + index * 3 * 10**8)
        return path

    def render_image(self, side, base_from_board):
        camera = self.cameras[side]
        to_board = np.linalg.inv(base_from_board) @ camera.base_from_optical
        px_per_m = _PX_PER_SQUARE / board.SQUARE_M / self.scale
        (x, y, z), rotation, offset = to_board[:3, 3], to_board[:3, :3], _MARGIN_PX - 0.5
        plane = np.array([[-z, 0, x], [0, -z, y], [0, 0, 1]]) @ rotation
        pattern_px = cv2.perspectiveTransform(
            self._rays[side], np.array([[px_per_m, 0, offset], [0, px_per_m, offset], [0, 0, 1]]) @ plane
        )
        fine = cv2.remap(self._paper, pattern_px, None, cv2.INTER_LINEAR, borderValue=120)
        grey = cv2.GaussianBlur(cv2.resize(fine, None, None, 0.5, 0.5, cv2.INTER_AREA), (0, 0), 0.6)
        noisy = 0.75 * grey + 25 + 2 * self.rng.standard_normal(grey.shape, np.float32)
        return cv2.cvtColor(noisy.clip(0, 255).round().astype(np.uint8), cv2.COLOR_GRAY2BGR)

    def create_probe_points(self, noise_m=0.0, tilt_rad=0.5, count=12):
        """Return `count` board touches, the floor's and the edges', with `noise_m` on each axis of each."""
        corners_m = self.scale * board.OUTER_CORNERS_M @ self.final_pose[:3, :3].T + self.final_pose[:3, 3]
        tilts_rad = {"down": 0, "left": tilt_rad, "right": -tilt_rad}
        basket = self.cell.basket
        offsets_m = np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0]]) * (*basket.floor_m, 0) / 2
        floor_m = basket.position_m + Rotation.from_euler("z", basket.yaw_rad).apply(offsets_m)
        edges = []
        for start_m, end_m in corners_m[np.subtract(EDGE_TOUCHES, 1)]:
            x, y, _ = end_m - start_m
            joints_rad = self._solve_touch((start_m + end_m) / 2, noise_m, yaw_rad=np.arctan2(y, x))
            joints_rad[6] += self.rng.normal(0, np.sqrt(2) * noise_m / STROKE_M)  # Of each fingertip.
            edges.append(joints_rad)
        return ProbePoints(
            board=[
                self._solve_touch(corners_m[corner - 1], noise_m, tilts_rad[tilt])
                for corner, tilt in BOARD_TOUCHES[:count]
            ],
            floor=[self._solve_touch(point_m, noise_m) for point_m in floor_m],
            edges=edges,
        )

    def _solve_touch(self, point_m, noise_m, tilt_rad=0.0, yaw_rad=0.0):
        key = (*point_m, yaw_rad, 0, tilt_rad, 0)
        if key not in self._exact_touches:
            self._exact_touches[key] = self._solve_exact_touch(np.array(key))
        joints_rad, inverse_jacobian = self._exact_touches[key]
        return (joints_rad + inverse_jacobian @ self.rng.normal(0, noise_m, 3)).tolist()

    def _solve_exact_touch(self, waypoint):
        """Return the joint angles, and (7, 3) their derivative by a translation of the gripper."""
        waypoint[:3] += compute_reach_m(0.0) * get_gripper_orientation(waypoint).as_matrix()[:, 2]
        kinematics = self._kinematics
        joints_rad = kinematics.solve(waypoint[None]).joints_rad[0]
        pose = kinematics.forward(joints_rad)
        changes = np.array([kinematics.forward(joints_rad + 1e-6 * axis) - pose for axis in np.eye(7)])
        inverse_jacobian = np.linalg.pinv(np.sin(changes).T / 1e-6)[:, :3]  # The sine unwraps angles.
        return joints_rad + inverse_jacobian @ (waypoint[:3] - pose[:3]), inverse_jacobian

    def _sample_camera(self, ideal, width_px):
        rng, height_px = self.rng, width_px * 3 // 4
        focal_px = width_px * rng.uniform(1.1, 1.25)
        cx, cy = np.array([width_px, height_px]) * rng.normal(0.5, 0.01, 2)
        position_m = ideal.position_m + rng.normal(0, 0.015, 3)
        pose = Camera.from_look_at(position_m, np.array([0.6, 0, 0.04]), focal_px).base_from_optical
        intrinsics = np.array([[focal_px, 0, cx], [0, focal_px, cy], [0, 0, 1]])
        return Camera(
            width_px, height_px, intrinsics, pose, (rng.uniform(-0.25, 0), rng.uniform(0, 0.1), 0, 0)
        )

    def _sample_board_pose(self, camera, tilt_rad):
        rng = self.rng
        distance_m = rng.uniform(0.33, 0.5)
        rotation = Rotation.from_rotvec([*rng.normal(0, tilt_rad, 2), 0]) * Rotation.from_euler(
            "z", rng.normal(0, 0.4)
        )
        return camera.base_from_optical @ create_board_pose(
            rotation, distance_m * np.append(rng.uniform(-0.17, 0.17, 2), 1)
        )

    @staticmethod
    def _compute_subpixel_rays(camera):
        u, v = np.meshgrid(*((np.arange(2 * side) + 0.5) / 2 - 0.5 for side in (camera.width, camera.height)))
        pixels = np.dstack([u, v]).astype(np.float32)
        return cv2.undistortPoints(
            pixels.reshape(-1, 1, 2), camera.intrinsics, np.array(camera.distortion)
        ).reshape(pixels.shape)

    def compute_camera_errors(self, cell):
        """Return the larger position error in metres, and the larger rotation error in degrees."""
        relative = [
            np.linalg.inv(true.base_from_optical) @ estimated.base_from_optical
            for true, estimated in zip(self.cameras, cell.get_calibrated_cameras(), strict=True)
        ]
        rotations = Rotation.from_matrix([matrix[:3, :3] for matrix in relative])
        return max(np.linalg.norm(matrix[:3, 3]) for matrix in relative), np.degrees(
            rotations.magnitude().max()
        )
