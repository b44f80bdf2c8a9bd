"""Play a recording through the encoder and the detectors: ros2 launch mir_demo_capture replay.launch.py"""

from launch import LaunchDescription
from mir_ros.launch_utils import Launch, describe

ARGUMENTS = {
    "bag": ("", "empty: the newest recording in demos/"),
    "rate": ("1.0", "1.0 is real time"),
    "loop": ("false", "true starts again at the end"),
    "cell": ("", "a cell file, whose calibration overrides the bag's"),
    "colours": ("", "a file from `mir colours`, for the blob detector"),
}


def compose(launch: Launch) -> None:
    launch.namespace = launch.namespace or "replay"
    launch.start("mir_demo_capture", "replay", "bag rate loop", listeners="encoder detector")
    launch.start("mir_perception", "encoder", "encoder", use_sim_time=True)
    launch.start("mir_perception", "detector", "encoder colours", use_sim_time=True)


def generate_launch_description() -> LaunchDescription:
    return describe(ARGUMENTS, compose)
