"""The tests' own DDS profile."""

import os
import socket
import struct
from pathlib import Path


def test_graph_uses_loopback_and_no_shared_memory(graph):
    assert "/dev/shm/fast" not in Path("/proc/self/maps").read_text()
    targets = {os.path.realpath(path).rpartition("/")[2] for path in Path("/proc/self/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/self/net/udp").read_text().splitlines()[1:]]
    addresses = {int(row[1].partition(":")[0], 16) for row in rows if f"socket:[{row[9]}]" in targets}
    assert {socket.inet_ntoa(struct.pack("=I", address)) for address in addresses} == {"127.0.0.1"}
