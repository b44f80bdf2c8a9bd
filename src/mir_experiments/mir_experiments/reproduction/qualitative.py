"""The MIR paper's qualitative cases, each with a report to watch."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_experiments.benchmark.cases import Case, Scenario, render_case
from mir_experiments.benchmark.ground_truth import evaluate_trajectory
from mir_experiments.reproduction import paper_results
from mir_experiments.reproduction.config import ExperimentContext, ReportSection
from mir_tracking_agent.pipeline import attempt_imitation
from mir_tracking_agent.pipeline_types import Options
from mir_tracking_agent.reporting.result_files import REPORT, write_outputs

_CASES = {
    **{
        manipulator: Scenario(manipulators=(manipulator,))
        for manipulator in (*paper_results.MANIPULATORS, "five-fingers")
    },
    "stack-and-unstack": Scenario("roundtrip", ("hand",)),
    "obstacle": Scenario("unstack", ("hand",), obstacle=True),
}


def run_qualitative_cases(context: ExperimentContext) -> list[ReportSection]:
    """Imitate each manipulator, a five-fingered hand, a stack and unstack, and a case with an obstacle."""
    cases = [Case(name, scenario, context.seeds[0] + n) for n, (name, scenario) in enumerate(_CASES.items())]
    rows = list(context.workers.map(partial(_imitate_case, context.out / "cases"), cases, "cases"))
    note = "With the default encoder and tracker. No encoder was trained on the jaco or five-fingered hand."
    links = [f"cases/{name}/{REPORT}" for name in _CASES]
    return [
        ReportSection(
            "Qualitative cases", note, ["case", "judged by the truth", "path mm"], rows, links=links
        )
    ]


def _imitate_case(output_directory: Path, case: Case) -> list[str]:
    (demonstration, _, cell), bag = render_case(case, Cell()), output_directory / case.name / "bag"
    if not bag.exists():
        write_demonstration(bag, demonstration.pairs, demonstration.cameras, case.manipulator, simulated=True)
    imitation = attempt_imitation(open_demonstration(bag, cell), Options())
    write_outputs(bag.parent, imitation)
    if not imitation.plan:
        return [case.name, "refused", ""]
    evaluation = evaluate_trajectory(
        imitation.plan.trajectory, demonstration.poses, DEFAULT_OBJECTS, cell, friction=1.0
    )
    return [case.name, "imitated" if evaluation.success else "wrong", f"{1000 * evaluation.path_error_m:.1f}"]
