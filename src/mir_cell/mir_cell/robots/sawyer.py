"""Facts of the Sawyer arm and the Robotiq 2F-85 gripper."""

import numpy as np

JOINT_NAMES = tuple(f"right_j{i}" for i in range(7))
JOINT_RANGE_RAD = np.array(
    [
        [-3.0503, 3.0503],
        [-3.8095, 2.2736],
        [-3.0426, 3.0426],
        [-3.0439, 3.0439],
        [-2.9761, 2.9761],
        [-2.9761, 2.9761],
        [-4.7124, 4.7124],
    ]
)
JOINT_SPEED_RAD_S = np.array([1.74, 1.328, 1.957, 1.957, 3.485, 3.485, 4.545])
# Planning limits of our own choosing, not ratings: full speed in 0.5 to 0.9 s, full acceleration in 0.1 s.
JOINT_ACCELERATION_RAD_S2 = np.array([3.5, 2.5, 4.0, 4.0, 5.0, 5.0, 5.0])
JOINT_JERK_RAD_S3 = 10 * JOINT_ACCELERATION_RAD_S2
JOINT_EFFORT_NM = np.array([80.0, 80.0, 40.0, 40.0, 9.0, 9.0, 9.0])
NEUTRAL_RAD = np.array([0.0, -1.18, 0.0, 2.18, 0.0, 0.57, 3.3161])

STROKE_M = 0.085
STROKE_S = 1.0
