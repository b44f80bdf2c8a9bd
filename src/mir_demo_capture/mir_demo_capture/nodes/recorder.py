"""The recorder node: recordings, started and stopped by a key, a pedal, a service or a timer."""

from __future__ import annotations

import math
import queue
import threading
import time
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from pydantic import Field
from sensor_msgs.msg import Image
from std_msgs.msg import String

from mir_demo_capture.demonstration import MAX_DURATION_S
from mir_demo_capture.nodes.bag_recorder import BagRecorder
from mir_demo_capture.recording_store import RECORDINGS_DIRECTORY, discard_recording
from mir_demo_capture.recording_validation import validate_recording
from mir_perception.encoder import Encoder
from mir_perception.nodes.stereo_node import EncoderSettings
from mir_ros.conversions import make_header, make_image
from mir_ros.node import LATCHED, MirNode, run_node
from mir_utils import keyboard
from mir_utils.default_paths import make_dated_path
from mir_utils.errors import InputError, JobError, MirError

_TIMER_PERIOD_S = 0.02
_TOPIC_TIMEOUT_S = 3.0
_MAX_RECORDING_S = MAX_DURATION_S - 1
_DISCARD_KEYS = ("d", "\x7f")


class RecorderSettings(EncoderSettings):
    manipulator: Literal["hand", "stick", "robot"] = Field(default="hand", description="who shows the task")
    out: Path = Field(
        default=RECORDINGS_DIRECTORY, description="each recording gets a new, dated directory in it"
    )
    duration: float | None = Field(
        default=None, gt=0, le=_MAX_RECORDING_S, description="seconds of a single recording"
    )
    countdown: float = Field(default=3.0, ge=0, le=60, description="seconds from the signal to the recording")
    wait: float = Field(
        default=10.0, gt=0, description="seconds that a single recording waits for the cameras"
    )
    lossless: bool = Field(default=False, description="store large raw images unchanged, instead of as JPEG")


class Recorder(MirNode):
    """A state machine with the states idle, countdown and recording, published on `recorder/state`."""

    def __init__(self) -> None:
        super().__init__("recorder")
        self._settings = settings = self.declare_settings(RecorderSettings)
        self._cell, self._encoder = settings.load_cell(), Encoder(settings.encoder, threads=1)
        self._output_directory = settings.out.expanduser().absolute()
        self._output_directory.mkdir(parents=True, exist_ok=True)
        self._bag_recorder = BagRecorder(
            self, self._cell, ["joint_states"] if settings.manipulator == "robot" else [], settings.lossless
        )
        self._lock = threading.RLock()
        self._bag_path: Path | None = None
        self._finished_recordings: queue.Queue[tuple[Path | None, MirError | None]] = queue.Queue()
        self._state_start_s, self._countdown_s = 0.0, 0
        self._state_publisher = self.create_publisher(String, "recorder/state", LATCHED)
        self._verdict_publisher = self.create_publisher(String, "recorder/verdict", LATCHED)
        self._preview_publisher = self.create_publisher(Image, "recorder/preview", 1)
        self._set_state("idle")
        self.create_trigger_service("recorder/start", self.start)
        self.create_trigger_service("recorder/stop", self.stop)
        self.create_trigger_service("recorder/discard", self.discard)
        self.create_wall_timer(_TIMER_PERIOD_S, self._on_timer)
        self.create_wall_timer(0.1, self._publish_preview)
        self.create_wall_timer(1.0, self._publish_diagnostics)

    def run(self) -> int:
        with keyboard.listen(self._on_key) as has_terminal:
            if self._settings.duration:
                self._start_when_ready()
            else:
                keys = (
                    "Space or a pedal starts and stops a recording, and d discards it. "
                    if has_terminal
                    else ""
                )
                self.log_info(
                    f"{keys}Services: {self.resolve_service_name('recorder')}/start, stop and discard."
                )
            while not self.shutdown_event.is_set():
                try:
                    path, failure = self._finished_recordings.get(timeout=0.1)
                except queue.Empty:
                    continue
                if path and path.exists():
                    self._publish_verdict(path)
                if self._settings.duration and failure:
                    raise failure
                if self._settings.duration:
                    break
        return 0

    def close(self) -> None:
        if self._state == "recording":
            self.stop()

    def start(self) -> str:
        with self._lock:
            if self._state != "idle":
                raise JobError("A recording is in progress. Stop it first.")
            if timeout_error := self._get_timeout_error():
                raise InputError(timeout_error)
            if publisher_error := self._bag_recorder.rig.get_duplicate_publisher_error():
                raise InputError(publisher_error)
            self._bag_path, self._countdown_s = None, 0
            self._set_state("countdown")
            return f"The recording starts in {self._settings.countdown:g} s."

    def stop(self, failure: MirError | None = None) -> str:
        with self._lock:
            if self._state == "idle":
                raise JobError("No recording is in progress.")
            self._set_state("idle")
            if not self._bag_path:
                self.log_info("The countdown was cancelled.")
                self._finished_recordings.put((None, failure))
                return "The countdown was cancelled."
            self._bag_recorder.close()
            left, right = self._bag_recorder.counters
            failure = failure or (
                InputError(self._bag_recorder.failure) if self._bag_recorder.failure else None
            )
            if failure and not self._settings.duration:
                self.warn(str(failure))
            lost_count = left.lost + right.lost
            self.log_info(f"Kept {self._bag_path}: {left.count} and {right.count} frames, {lost_count} lost.")
            self._finished_recordings.put((self._bag_path, failure))
            return str(self._bag_path)

    def discard(self) -> str:
        """Discard the current recording, or else the previous one."""
        with self._lock:
            if self._state != "idle":
                self.stop()
            if not self._bag_path:
                raise JobError("There is no recording to discard.")
            try:
                discarded_path, self._bag_path = discard_recording(self._bag_path), None
            except OSError as error:
                raise JobError(f"Cannot discard {self._bag_path}: {error.strerror}.") from error
            self.log_info(f"Discarded; it is now {discarded_path}.")
            return str(discarded_path)

    def _start_when_ready(self) -> None:
        deadline_s = time.monotonic() + self._settings.wait
        while self._get_timeout_error() and time.monotonic() < deadline_s:
            if self.shutdown_event.wait(_TIMER_PERIOD_S):
                return
        with self._lock:
            if self._state == "idle":
                self.start()

    def _get_timeout_error(self, timeout_s: float = 1.0) -> str | None:
        for feed in self._bag_recorder.feeds.values():
            if feed.message_age_s > timeout_s:
                return (
                    self._bag_recorder.rig.get_timeout_error(timeout_s)
                    or f"{feed.topic} is silent. Check it with `mir doctor`."
                )
        return self._bag_recorder.rig.get_timeout_error(timeout_s)

    def _on_key(self, key: str) -> None:
        """Pedals send arbitrary keys, so every key but those that discard toggles the recording."""
        try:
            with self._lock:
                if key.lower() in _DISCARD_KEYS:
                    self.discard()
                else:
                    self.start() if self._state == "idle" else self.stop()
        except MirError as error:
            self.warn(str(error))

    def _on_timer(self) -> None:
        with self._lock:
            elapsed_s = time.monotonic() - self._state_start_s
            if self._state == "countdown":
                self._update_countdown(self._settings.countdown - elapsed_s)
            elif self._state == "recording":
                if self._bag_recorder.failure or elapsed_s >= (self._settings.duration or _MAX_RECORDING_S):
                    self.stop()
                elif timeout_error := self._get_timeout_error(_TOPIC_TIMEOUT_S):
                    self.stop(JobError(f"The recording was cut short: {timeout_error}"))

    def _update_countdown(self, remaining_s: float) -> None:
        if remaining_s > 0:
            if math.ceil(remaining_s) != self._countdown_s:
                self._countdown_s = math.ceil(remaining_s)
                self.log_info(f"\a{self._countdown_s}")
            return
        settings = self._settings
        path = make_dated_path(self._output_directory, settings.manipulator)
        try:
            if timeout_error := self._get_timeout_error():
                raise InputError(timeout_error)
            self._bag_recorder.open(path, settings.manipulator, settings.simulated)
        except (InputError, OSError) as error:
            self.warn(f"The recording did not start: {error}")
            self.stop(InputError(str(error)))
            return
        self._bag_path = path
        self._set_state("recording")
        self.log_info(f"\aRecording {path}")

    def _publish_verdict(self, path: Path) -> None:
        is_usable, reason = validate_recording(path, self._cell, self._encoder, self.shutdown_event.is_set)
        if path.exists() and not self.shutdown_event.is_set():
            verdict = f"{path.name} {'can' if is_usable else 'cannot'} be imitated. {reason}"
            self._verdict_publisher.publish(String(data=verdict))
            self.log_info(verdict) if is_usable else self.warn(verdict)

    def _set_state(self, state: str) -> None:
        self._state, self._state_start_s = state, time.monotonic()
        self._state_publisher.publish(String(data=state))

    def _publish_preview(self) -> None:
        if not self._preview_publisher.get_subscription_count() or not (
            views := self._bag_recorder.rig.render_preview()
        ):
            return
        image = np.hstack(views)
        caption = str(self._countdown_s) if self._state == "countdown" else self._state
        rgb = (255, 40, 40) if self._state == "recording" else (255, 255, 255)
        cv2.putText(image, caption, (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, rgb, 1, cv2.LINE_AA)
        self._preview_publisher.publish(make_image(image, make_header(self.now_ns())))

    def _publish_diagnostics(self) -> None:
        error_message, health = (
            self._get_timeout_error() or self._bag_recorder.rig.get_duplicate_publisher_error(),
            self._bag_recorder.rig.get_diagnostic_values(),
        )
        level = DiagnosticStatus.ERROR if error_message else DiagnosticStatus.OK
        self.publish_diagnostics(level, error_message or self._state, **health)
        elapsed_s = time.monotonic() - self._state_start_s
        if error_message and (self._state != "idle" or elapsed_s > self._settings.wait):
            self.get_logger().warning(error_message, throttle_duration_sec=10)
        elif self._state == "recording":
            lost = sum(counter.lost for counter in self._bag_recorder.counters)
            rates = f"{health['left_hz']} and {health['right_hz']} Hz"
            self.get_logger().info(f"{elapsed_s:.0f} s, {rates}, {lost} lost", throttle_duration_sec=4.5)


def main() -> int:
    return run_node(Recorder)
