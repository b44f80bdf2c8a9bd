import lab_bags
import pytest

from mir_cell.cell import Cell
from mir_demo_capture.demonstration import open_demonstration


@pytest.fixture
def bag(tmp_path):
    """Return a function that writes records as a Jazzy bag."""
    return lambda records, name="bag": lab_bags.write_bag(tmp_path / name, records)


@pytest.fixture
def assert_marker_positions():
    """Return an assertion that a bag has `count` pairs with the markers at their true positions."""

    def assert_positions(path, count=12, cell=None, start_s=0.0, tolerance_m=0.001):
        demonstration = open_demonstration(path, cell or Cell())
        errors_m = lab_bags.measure_marker_errors_m(demonstration.pairs(), demonstration.cameras, start_s)
        assert len(errors_m) in (count if isinstance(count, range) else [count])
        assert errors_m.max() < tolerance_m
        return demonstration

    return assert_positions
