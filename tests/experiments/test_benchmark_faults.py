"""The `faults` suite of `mir benchmark`."""

import numpy as np
import pytest

from mir_cell.cell import Cell
from mir_experiments.benchmark import faults
from mir_experiments.benchmark.cases import list_cases
from mir_experiments.benchmark.runner import HEADER, format_table_rows, run_case
from mir_sim_bridge.synthetic.demonstration_renderer import Conditions
from mir_tracking_agent.pipeline_types import Options


def describe_demonstration(fault):
    demonstration, objects, cell = faults.render_faulty_demonstration(fault, "stick", 0, Cell())
    return {
        "images": np.stack([pair.images for pair in demonstration.pairs]).tobytes(),
        "poses": demonstration.poses.tobytes(),
        "sizes": [shape.box_m for shape in objects.shapes],
        "floor": cell.basket.position_m,
    }


def test_each_fault_changes_only_its_own_part_of_the_demonstration(monkeypatch):
    monkeypatch.setattr(faults, "Conditions", lambda cameras: Conditions(cameras, stride=10))
    expected_changes = {"wrong size": {"sizes"}, "wrong table height": {"floor"}, "undisturbed": set()}
    expected_changes |= {fault: {"images", "poses"} for fault in ("exit from view", "extra object", "drop")}
    undisturbed = describe_demonstration("undisturbed")
    for fault in faults.CAUSE_PATTERNS:
        changes = {key for key, value in describe_demonstration(fault).items() if value != undisturbed[key]}
        assert changes == expected_changes.get(fault, {"images"}), fault


@pytest.mark.parametrize(("fault", "is_refused"), [("undisturbed", False), ("camera bump", True)])
def test_benchmark_counts_a_success_or_a_named_cause(fault, is_refused):
    case = next(case for case in list_cases("faults", 1, 0) if case.name == fault)
    (row,) = format_table_rows(outcomes := run_case(Cell(), Options(), case))
    columns = dict(zip(HEADER, row, strict=True))
    assert outcomes[0].success != is_refused
    assert (columns["wrong"], columns["cause named"]) == (0, "1/1" if is_refused else None)
