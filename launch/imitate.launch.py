"""Imitate a demonstration on a cell: ros2 launch mir_tracking_agent imitate.launch.py demo:=BAG"""

from launch import LaunchDescription
from mir_ros.launch_utils import Launch, describe
from mir_utils.default_paths import choose_cell

ARGUMENTS = {
    "demo": ("", "empty: the newest recording in demos/, or else a generated example"),
    "out": ("", "empty: a new, dated directory in runs/"),
    "execute": ("false", "true lets a real arm move, once the operator has confirmed the plan"),
    "serve": ("false", "true keeps the nodes up, and takes goals on the action executor/imitate"),
    "rehearse": ("false", "true makes the simulated cell ask for the confirmations of a real one"),
    "cell": (
        choose_cell(""),
        "sim or a cell file; the default is the one that `mir calibrate` saved, if any",
    ),
    "speed": ("", "the fraction of the plan's speed; empty: 0.25 with confirmations, and otherwise 1"),
    "trials": ("1", "how many times to do the task"),
    "tracker": ("", "empty: sampling, or embedding for an encoder without positions"),
    "seed": ("0", "of the search, and of the simulated cell's appearance"),
    "scatter": ("false", "true places the simulated cell's objects at random, and not as demonstrated"),
    "colours": ("", "a file from `mir colours`, for the blob detector"),
}


def compose(launch: Launch) -> None:
    if launch.choose_cell():
        launch.start("mir_sim_bridge", "sim_cell", "seed scatter")
    else:
        launch.start("mir_hardware", "sawyer_arm", "execute")
    launch.start("mir_sim_bridge", "sim_bridge", "tracker")
    launch.start("mir_perception", "encoder", "encoder")
    launch.start(
        "mir_tracking_agent", "executor", "demo out execute serve rehearse speed trials seed encoder colours"
    )


def generate_launch_description() -> LaunchDescription:
    return describe(ARGUMENTS, compose)
