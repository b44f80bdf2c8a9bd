import itertools
import os
from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from ros_graph import Graph

from mir_cell.cell import Cell, save_cell

_DOMAINS = itertools.count(os.getpid())


@pytest.fixture
def graph(tmp_path_factory, monkeypatch):
    """On this machine only, and in a domain of its own."""
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_fastrtps_cpp")
    # The profile confines discovery. LOCALHOST would replace its transports, and add shared memory.
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SYSTEM_DEFAULT")
    for name in ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"):  # Jazzy, Lyrical.
        monkeypatch.setenv(name, str(Path(__file__).with_name("fastdds.xml")))
    monkeypatch.setenv("ROS_DOMAIN_ID", str(40 + next(_DOMAINS) % 60))
    monkeypatch.setenv("ROS_LOG_DIR", str(directory := tmp_path_factory.mktemp("graph")))
    graph = Graph(directory)
    yield graph
    graph.close()


@pytest.fixture
def cell_file(tmp_path, stack_demonstration):
    save_cell(
        Cell(tool={"pinch_offset_m": 0.21}).with_cameras(stack_demonstration.cameras), tmp_path / "cell.yaml"
    )
    return tmp_path / "cell.yaml"
