"""Runs the project's nodes as real processes, with a test node that communicates with them."""

import os
import signal
import subprocess
import sys
import threading
import time

import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from mir_cell.camera import CAMERA_NAMES
from mir_ros.conversions import make_header, make_image

TIMEOUT_S = 300  # A whole run takes over 90 s on a busy machine.
PACKAGES = {
    "recorder": "mir_demo_capture",
    "replay": "mir_demo_capture",
    "encoder": "mir_perception",
    "detector": "mir_perception",
    "sim_cell": "mir_sim_bridge",
    "sim_bridge": "mir_sim_bridge",
    "sim_demonstrator": "mir_sim_bridge",
    "executor": "mir_tracking_agent",
    "sawyer_arm": "mir_hardware",
}


def wait_until(condition, timeout_s=TIMEOUT_S):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"The condition was not met within {timeout_s} s."
        time.sleep(0.02)
    return result


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self._log = log
        with log.open("w") as file:
            super().__init__(
                command, stdout=file, stderr=subprocess.STDOUT, start_new_session=True, **options
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_for_exit(self, status):
        assert self.wait(TIMEOUT_S) == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def wait_for_output(self, text):
        wait_until(lambda: text in self.output or self.poll() is not None)
        assert text in self.output, self.output

    def interrupt(self):
        self.send_signal(signal.SIGINT)
        return self.wait_for_exit(0)


class Graph:
    def __init__(self, directory):
        self._directory, self._processes, self._closing = directory, [], threading.Event()
        self._context = rclpy.Context()
        rclpy.init(context=self._context)
        self.node = rclpy.create_node("test", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._threads = []
        self.repeat(lambda: self._executor.spin_once(0.05))

    def close(self):
        self._closing.set()
        for thread in self._threads:
            thread.join()
        for node in self._executor.get_nodes():
            node.destroy_node()
        self._context.try_shutdown()
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(process.output)

    def create_node(self, name, namespace):
        node = rclpy.create_node(name, namespace=namespace, context=self._context)
        self._executor.add_node(node)
        return node

    def run(self, *command, **options):
        self._processes.append(Process(command, self._directory / f"{len(self._processes)}.log", **options))
        return self._processes[-1]

    def start(self, name, namespace="/", launcher=(), prelude="", **parameters):
        values = {key: str(value) if hasattr(value, "parts") else value for key, value in parameters.items()}
        file = self._directory / f"{len(self._processes)}.yaml"
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": values or {"use_sim_time": False}}}))
        code = f"{prelude}from {PACKAGES[name]}.nodes.{name} import main; raise SystemExit(main())"
        ros = ["--ros-args", "-r", f"__ns:={namespace}", "--params-file", str(file)]
        return self.run(*launcher, sys.executable, "-c", code, *ros)

    def listen(self, message_type, topic, qos=1000):
        """Subscribe to `topic`, and return the list to which each message is appended."""
        received_messages = []
        self.node.create_subscription(
            message_type, topic, lambda message: received_messages.append(message), qos
        )
        return received_messages

    def call(self, service):
        client = self.node.create_client(Trigger, service)
        assert client.wait_for_service(TIMEOUT_S)
        future = client.call_async(Trigger.Request())
        wait_until(future.done)
        return future.result()

    def repeat(self, action):
        def loop():
            while not self._closing.is_set():
                action()

        self._threads.append(threading.Thread(target=loop))
        self._threads[-1].start()


class Cameras:
    """Fakes two camera drivers at 20 Hz. `get_images` gives both views; `silent` holds the stopped sides."""

    def __init__(self, graph, get_images, reliable=True):
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(depth=10, reliability=policy)
        self._publishers = [
            graph.node.create_publisher(Image, f"/camera/{name}/image_raw", qos) for name in CAMERA_NAMES
        ]
        self.get_images, self.silent, self.stamps_ns, self._due_s = get_images, set(), [], time.monotonic()
        graph.repeat(self._publish)

    def _publish(self):
        self._due_s = max(self._due_s + 0.05, time.monotonic())
        time.sleep(max(self._due_s - time.monotonic(), 0))
        self.stamps_ns.append(time.time_ns())
        for side, (publisher, image) in enumerate(zip(self._publishers, self.get_images(), strict=True)):
            if side not in self.silent:
                publisher.publish(make_image(image, make_header(self.stamps_ns[-1], f"optical_{side}")))
