"""`mir aim` as a process, with cameras on real topics."""

import re
import sys
import urllib.request

import cv2
import numpy as np
from ros_graph import Cameras, wait_until


def read_first_image(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as stream:
        header = b"".join(stream.readline() for _ in range(4))
        jpeg = stream.read(int(re.search(rb"Content-Length: (\d+)", header)[1]))
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def test_aim_shows_the_crop_of_one_camera_while_the_other_is_silent(graph, cell_file, stack_demonstration):
    Cameras(graph, lambda: stack_demonstration.pairs[0].images).silent.add(1)
    process = graph.run(sys.executable, "-m", "mir_cli", "aim", "--cell", str(cell_file))
    process.wait_for_output("in a browser")
    url = re.search(r"http://127\.0\.0\.1\S+", process.output)[0]
    wait_until(lambda: read_first_image(url)[40:400, 520:].mean() > 30)
    assert read_first_image(url)[460:].max() < 10
    process.interrupt()
