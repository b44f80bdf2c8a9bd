"""How the recorder stores large frames and the objects."""

import cv2
import numpy as np
from ros_graph import Cameras, wait_until

from mir_cell.cell import Cell, load_cell, save_cell
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.rosbag.reader import find_bags


def test_recorder_stores_large_frames_as_jpeg_with_the_objects(
    graph, tmp_path, cell_file, stack_demonstration
):
    (objects_path := tmp_path / "objects.yaml").write_text("blue: {box: [0.05, 0.05, 0.05]}")
    save_cell(load_cell(cell_file, objects_path), cell_path := tmp_path / "with_objects.yaml")
    original = stack_demonstration.pairs[0].images
    enlarged = [cv2.resize(image, (384, 384), interpolation=cv2.INTER_NEAREST) for image in original]
    Cameras(graph, lambda: enlarged)
    graph.start(
        "recorder", cell=cell_path, out=tmp_path / "recordings", countdown=0.0, duration=1.0, wait=60.0
    )
    wait_until(lambda: list(tmp_path.glob("recordings/*/metadata.yaml")))

    (path,) = find_bags(tmp_path / "recordings")
    demonstration = open_demonstration(path, Cell())
    assert demonstration.objects.names == ("blue",)
    assert all("jpeg" in stream.encoding for stream in demonstration.bag_index.images.values())
    stored_bytes = demonstration.bag_index.bag.files[0].stat().st_size
    assert stored_bytes < 0.2 * len(demonstration) * np.array(enlarged).nbytes
    mean_rgb = next(demonstration.pairs()).images.mean((0, 1, 2))
    np.testing.assert_allclose(mean_rgb, original.mean((0, 1, 2)), atol=6)
