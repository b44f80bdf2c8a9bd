"""A fresh colcon build and, wherever `ros2 launch` is installed, the three launch files."""

import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ros_graph import PACKAGES, wait_until
from trajectory_msgs.msg import JointTrajectory

from mir_ros.conversions import to_ns

ROOT = Path(__file__).parents[2]
needs_launch = pytest.mark.skipif(
    not (
        shutil.which("ros2")
        and importlib.util.find_spec("launch")
        and importlib.util.find_spec("launch.actions")
    ),
    reason="needs the real ros2 launch",
)


def build_workspace(workspace, *options):
    for name in ("src", "config", "launch"):
        shutil.copytree(
            ROOT / name, workspace / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    prefixes = {name: os.environ.get(name, sys.prefix) for name in ("AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH")}
    command = [sys.executable, "-m", "colcon", "build", *options]
    subprocess.run(command, cwd=workspace, env=os.environ | prefixes, check=True)
    return workspace / "install"


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Without mir_interfaces, which takes minutes to compile and is installed already."""
    return build_workspace(tmp_path_factory.mktemp("workspace"), "--packages-ignore", "mir_interfaces")


@pytest.fixture
def launch(graph, install):
    script = 'source "$0/setup.bash" && exec ros2 launch "$@"'
    return lambda *arguments: graph.run("bash", "-c", script, str(install), *arguments)


@pytest.mark.slow
def test_colcon_installs_every_node_and_launch_file(install):
    assert all((install / package / "lib" / package / name).is_file() for name, package in PACKAGES.items())
    assert {path.name for path in install.glob("*/share/*/launch/*.py")} == {
        path.name for path in ROOT.glob("launch/*.py")
    }
    assert list(install.glob("mir_perception/**/encoders/mir.onnx"))


@needs_launch  # Without ROS, scripts/setup_ros.sh has just compiled the same package.
@pytest.mark.slow
def test_colcon_builds_interfaces(tmp_path):
    options = [
        "--packages-select",
        "mir_interfaces",
        "--cmake-args",
        f"-DPython3_EXECUTABLE={sys.executable}",
    ]
    assert list(build_workspace(tmp_path, *options).glob("mir_interfaces/**/action/_imitate.py"))


@needs_launch
def test_show_args_prints_defaults(launch):
    output = launch("mir_tracking_agent", "imitate.launch.py", "--show-args").wait_for_exit(0)
    defaults = dict(re.findall(r"'(\w+)':\n.*\n\s*\(default: '(.*)'\)", output))
    expected = {"execute": "false", "serve": "false", "cell": "sim", "trials": "1", "encoder": "mir"}
    assert expected.items() <= defaults.items()


@needs_launch
@pytest.mark.slow
def test_embedding_tracker_stacks_with_paper_encoder(launch, stack_bag):
    arguments = f"demo:={stack_bag}", "out:=run", "encoder:=mir-paper", "tracker:=embedding"
    assert launch("mir_tracking_agent", "imitate.launch.py", *arguments).wait(600) == 0
    result = json.loads(Path("run/result.json").read_text())
    assert (result["tracker"], result["encoder"]) == ("embedding", "mir-paper") and result["detected"][
        "stacks"
    ]


@needs_launch
def test_record_replay_and_imitate_use_the_newest_recording(launch):
    recorded = launch("mir_demo_capture", "record.launch.py", "duration:=6", "countdown:=0").wait_for_exit(0)
    assert "Cell: simulated" in recorded and "can be imitated" in recorded
    (recording_path,) = Path("demos").absolute().iterdir()
    assert "Stacked: " in launch("mir_demo_capture", "replay.launch.py").wait_for_exit(0)
    launch("mir_tracking_agent", "imitate.launch.py").wait_for_exit(0)
    (path,) = Path("runs").glob("*/result.json")
    result = json.loads(path.read_text())
    assert (
        result["demonstration"] == str(recording_path)
        and result["detected"]["stacks"] == result["stacks"] != []
    )


@needs_launch
def test_imitate_renders_an_example_when_there_is_no_recording(launch):
    assert "rendered example" in launch(
        "mir_tracking_agent", "imitate.launch.py", "out:=my run"
    ).wait_for_exit(0)
    assert json.loads(Path("my run/result.json").read_text())["success"]


@needs_launch
def test_killed_node_stops_the_arm(launch, graph, record_property):
    commands = graph.listen(JointTrajectory, "/sim/arm/command")
    process = launch("mir_tracking_agent", "imitate.launch.py", "out:=run")
    wait_until(lambda: len(commands) > 5 or process.poll() is not None)
    killed_ns = time.time_ns()
    os.kill(
        int(re.search(r"sim_bridge-\d\]: process started with pid \[(\d+)", process.output)[1]),
        signal.SIGKILL,
    )
    assert process.wait(90) != 0
    record_property("seconds_to_last_command", (to_ns(commands[-1].header.stamp) - killed_ns) / 1e9)
    assert json.loads(Path("run/result.json").read_text())["stop"] == "interrupted"


@needs_launch
def test_record_runs_until_ctrl_c(launch):
    recorder = launch("mir_demo_capture", "record.launch.py")
    recorder.wait_for_output("Services: /sim/recorder/start")
    recorder.interrupt()


@needs_launch
@pytest.mark.parametrize(
    ("argument", "cause"), [("demo:=nowhere", "does not exist"), ("excute:=true", "Did you mean execute")]
)
def test_bad_argument_fails_the_launch_with_its_cause(launch, argument, cause):
    process = launch("mir_tracking_agent", "imitate.launch.py", argument)
    assert process.wait(90) != 0 and cause in process.output
