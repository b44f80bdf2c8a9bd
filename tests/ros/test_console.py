"""The operator's keys on a real pseudo-terminal, the arm's ROS client, and nodes' lifetime."""

import os
import pty
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from ros_graph import wait_until

from mir_cell.arm import MotionStoppedError, start_arm
from mir_ros.arm_client import RosArm

CONSOLE_NODE = """
import contextlib, fcntl, termios, time
from mir_cell.arm import MotionStoppedError
from mir_ros.node import MirNode, run_node
from mir_tracking_agent.nodes.console import Console
from mir_utils import keyboard

class Node(MirNode):
    def run(self):
        self.declare_parameter("speed", 0.25)
        console = Console(self, 0.25, 60.0, contextlib.nullcontext)
        with keyboard.listen(console.on_key):
            for question in ("First?", "Second?"):
                print(question, "answered", console.confirm(question), console.speed, flush=True)
            try:
                while True:
                    console.raise_if_stop_requested()
                    time.sleep(0.05)
            except MotionStoppedError as stop:
                print("stopped by", stop.code, flush=True)

fcntl.ioctl(0, termios.TIOCSCTTY, 0)
raise SystemExit(run_node(lambda: Node("executor")))
"""


def test_keys_confirm_decline_change_speed_and_stop(graph):
    controller, terminal = pty.openpty()
    process = graph.run(sys.executable, "-c", CONSOLE_NODE, stdin=terminal)
    for prompt, key in [
        ("First? Press y", b"+"),
        ("Speed: 50%", b"y"),
        ("Second? Press y", b"n"),
        ("Second? answered False", b" "),
    ]:
        process.wait_for_output(prompt)
        os.write(controller, key)
    output = process.wait_for_exit(0)
    assert "First? answered True 0.5" in output and "stopped by operator" in output
    os.close(controller)
    os.close(terminal)


def test_ros_arm_keeps_contract_and_stops_during_activation(graph):
    graph.start("sim_cell", "/sim")
    node = graph.create_node("client", "/sim")
    arm, statuses = RosArm(node, stale_after_s=30), graph.listen(DiagnosticStatus, "/sim/arm/status")
    wait_until(lambda: not arm.get_timeout_error())
    state = arm.get_state()
    with pytest.raises(MotionStoppedError, match="not been started"):
        arm.step(state.joints_rad, state.opening_m)

    wait_until(lambda: arm.commands.get_subscription_count())
    arm.request_start()
    assert arm.stop_reason.code == "not_started"
    arm.stop("operator", "The operator stopped the run.")
    count = len(statuses)
    wait_until(lambda: len(statuses) > count + 25)  # Longer than the activation.
    assert arm.stop_reason.code == "operator" and statuses[-1].message == "The operator stopped the run."

    start_arm(arm, lambda: time.sleep(0.01))
    for offset_rad in [*np.linspace(0, 0.05, 6), 0.05]:
        arm.step(state.joints_rad + offset_rad, state.opening_m)
    wait_until(lambda: abs(arm.get_state().joints_rad - state.joints_rad - 0.05).max() < 0.005)
    with pytest.raises(MotionStoppedError) as stop:
        wait_until(lambda: arm.step(state.joints_rad + 0.05, 40.0))
    assert stop.value.code == "bad_command"


def test_node_ends_when_its_parent_is_killed(graph):
    parent = graph.start("sim_bridge", "/sim", launcher=("sh", "-c", '"$@" & echo "pid $!"; wait', "sh"))
    wait_until(lambda: "sim_bridge" in graph.node.get_node_names())
    status_path = Path("/proc", parent.output.split()[1], "status")
    parent.send_signal(signal.SIGKILL)
    wait_until(lambda: not status_path.exists() or "zombie" in status_path.read_text(), 20)
