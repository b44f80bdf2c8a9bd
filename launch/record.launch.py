"""Record demonstrations: ros2 launch mir_demo_capture record.launch.py manipulator:=hand"""

from launch import LaunchDescription
from mir_ros.launch_utils import Launch, describe
from mir_utils.default_paths import choose_cell

ARGUMENTS = {
    "manipulator": ("hand", "hand, stick or robot"),
    "out": ("demos", "each recording gets a new, dated directory in it"),
    "duration": ("", "seconds of a single recording; empty: started and stopped by hand"),
    "countdown": ("3.0", "seconds from the signal to the recording"),
    "cell": (
        choose_cell(""),
        "sim or a cell file; the default is the one that `mir calibrate` saved, if any",
    ),
}


def compose(launch: Launch) -> None:
    manipulator = launch.arguments["manipulator"] or "hand"
    recording = "manipulator out duration countdown encoder"
    if launch.choose_cell():
        launch.start("mir_sim_bridge", "sim_demonstrator", "manipulator duration")
        launch.start("mir_demo_capture", "recorder", recording, wait=120.0)
        return
    launch.start("mir_demo_capture", "recorder", recording)
    if manipulator == "robot":
        launch.start("mir_hardware", "sawyer_arm", execute=False)


def generate_launch_description() -> LaunchDescription:
    return describe(ARGUMENTS, compose)
