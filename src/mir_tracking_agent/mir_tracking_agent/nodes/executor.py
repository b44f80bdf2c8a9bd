"""The executor node: imitates one demonstration, or with `serve` each goal of `executor/imitate`."""

from __future__ import annotations

from pathlib import Path

from diagnostic_msgs.msg import DiagnosticStatus
from mir_interfaces import msg
from mir_interfaces.action import Imitate
from pydantic import Field
from rclpy.action.server import ServerGoalHandle

from mir_demo_capture.nodes.bag_recorder import BagRecorder
from mir_perception.detectors.blobs import load_colours
from mir_perception.nodes.stereo_node import DetectorSettings
from mir_ros.action_server import SerialActionServer
from mir_ros.node import MirNode, run_node
from mir_sim_bridge.plan import PlanningOptions
from mir_tracking_agent.execution.runner import Result, Runner, RunSettings
from mir_tracking_agent.nodes.cell_connection import RosCellConnection
from mir_tracking_agent.nodes.console import MIN_SPEED, Console
from mir_tracking_agent.pipeline_types import Options
from mir_utils import keyboard
from mir_utils.default_paths import make_dated_path
from mir_utils.errors import MirError

_ACTION_NAME = "executor/imitate"
_SUPERVISED_SPEED = 0.25
_RUNS_DIRECTORY = Path("runs")


class ExecutorSettings(DetectorSettings):
    demo: Path | None = Field(default=None, description="by default the newest recording, or else an example")
    out: Path | None = Field(default=None, description="by default a new, dated directory in runs/")
    execute: bool = Field(default=False, description="lets a real arm move, once a plan is confirmed")
    serve: bool = Field(default=False, description="take goals on executor/imitate, until Ctrl-C")
    rehearse: bool = Field(default=False, description="ask for confirmations on the simulated cell too")
    speed: float | None = Field(
        default=None, ge=MIN_SPEED, le=1, description="the fraction of the plan's speed"
    )
    trials: int = Field(default=1, ge=1, le=1000, description="how many times to do the task")
    replans: int = Field(default=3, ge=0, description="before a trial is given up")
    patience: float = Field(default=300.0, gt=0, description="seconds that a question stays open")
    seed: int = Field(default=0, ge=0, description="of the search")


class Executor(MirNode):
    def __init__(self) -> None:
        super().__init__("executor")
        self._settings = settings = self.declare_settings(ExecutorSettings, writable=["speed"])
        cell, is_supervised = settings.load_cell(), settings.rehearse or not settings.simulated
        if settings.simulated:
            self.require_simulation_namespace()
        elif settings.execute:
            self.require_real(cell)
        self._recorder = recorder = BagRecorder(self, cell, ["joint_states", "arm/command", "executor/news"])
        speed, timeout_s = (_SUPERVISED_SPEED, settings.patience) if is_supervised else (1.0, None)
        self._console = Console(self, speed, timeout_s, recorder.pause)
        connection = RosCellConnection(self, recorder, self._console, settings.simulated)
        run_settings = RunSettings(
            options=Options(encoder=settings.encoder, search=PlanningOptions(settings.seed)),
            is_simulated=settings.simulated,
            execute=settings.execute or settings.simulated,
            is_supervised=is_supervised,
            trial_count=settings.trials,
            max_replans=settings.replans,
            colours=load_colours(settings.colours),
        )
        self._runner = Runner(cell, connection, self._console, run_settings)
        self._server = SerialActionServer(self, Imitate, _ACTION_NAME) if settings.serve else None
        self.create_wall_timer(1.0, self._publish_diagnostics)

    def run(self) -> int:
        settings = self._settings
        with keyboard.listen(self._console.on_key):
            if not self._server:
                directory = _resolve_path(settings.out or make_dated_path(_RUNS_DIRECTORY, "imitate"))
                return int(
                    not all(result["success"] for result in self._runner.imitate(settings.demo, directory))
                )
            self.log_info(f"Waiting for goals on {self.resolve_topic_name(_ACTION_NAME)}")
            while not self.shutdown_event.is_set():
                self._server.execute_next_goal(self._execute_goal, timeout_s=0.1)
        return 0

    def close(self) -> None:
        self._recorder.close()

    def _execute_goal(self, handle: ServerGoalHandle) -> tuple[Imitate.Result, bool]:
        request, settings = handle.request, self._settings
        self._console.begin_goal(handle)
        try:
            parent = _resolve_path(settings.out or _RUNS_DIRECTORY)
            directory = _resolve_path(request.output_directory or make_dated_path(parent, "imitate"))
            bag = Path(request.demonstration) if request.demonstration else settings.demo
            results = self._runner.imitate(bag, directory)
        except (MirError, OSError) as error:
            self.warn(str(error))
            return Imitate.Result(reason=str(error)), False
        result = next((result for result in results if not result["success"]), results[-1])
        return _make_result_message(result, directory), result["success"]

    def _publish_diagnostics(self) -> None:
        message = self._recorder.failure or self._recorder.rig.get_timeout_error()
        self.publish_diagnostics(
            DiagnosticStatus.ERROR if message else DiagnosticStatus.OK, message or "Running."
        )


def _resolve_path(path: Path | str) -> Path:
    return Path(path).expanduser().absolute()


def _make_result_message(result: Result, directory: Path) -> Imitate.Result:
    detected = result.get("detected") or {"lifted": [], "stacks": []}
    return Imitate.Result(
        success=result["success"],
        reason=result["reason"] or "",
        stop=result["stop"] or "",
        executed=result["executed"],
        lifted=detected["lifted"],
        stacks=[msg.Support(top=top, bottom=bottom) for top, bottom in detected["stacks"]],
        warnings=[
            msg.Warning(code=item["code"], message=item["message"]) for item in result.get("warnings", [])
        ],
        output_directory=str(directory),
    )


def main() -> int:
    return run_node(Executor)
