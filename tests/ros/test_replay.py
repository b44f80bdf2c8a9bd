import json

import numpy as np
import pytest
from geometry_msgs.msg import PoseArray
from lab_bags import make_stereo_records, write_bag
from ros_graph import Cameras, wait_until
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_msgs.msg import String

from mir_cell.cell import Cell
from mir_demo_capture.demonstration import open_demonstration
from mir_ros.conversions import to_ns
from mir_ros.node import LATCHED


def assert_as_encoded(received_messages, bag, mir, tmp_path):
    mir("encode", bag, "--out", tmp_path / "encoded.npz")
    encoded, start_ns = np.load(tmp_path / "encoded.npz"), open_demonstration(bag, Cell()).start_ns
    assert len(received_messages) >= 5  # The node skips frames on a busy machine.
    for message in received_messages:
        (pair_index,) = np.flatnonzero(
            abs(encoded["time"] - (to_ns(message.header.stamp) - start_ns) / 1e9) < 1e-6
        )
        assert message.encoding == "32FC1"
        assert np.frombuffer(message.data, np.float32) == pytest.approx(
            encoded["embedding"][pair_index], abs=1e-4
        )


@pytest.mark.smoke
def test_replay_beside_live_cameras_matches_encode_and_score(graph, stack_bag, mir, tmp_path):
    live = Cameras(graph, lambda: np.zeros((2, 128, 128, 3), np.uint8))
    real_images = graph.listen(Image, "/camera/front_left/image_raw")
    embeddings, objects = graph.listen(Image, "/replay/embedding"), graph.listen(PoseArray, "/replay/objects")
    clock_messages, scores = graph.listen(Clock, "/clock"), graph.listen(String, "/replay/detected", LATCHED)
    nodes = [graph.start(name, "/replay", use_sim_time=True) for name in ("encoder", "detector")]
    graph.start("replay", "/replay", bag=stack_bag, listeners="encoder detector").wait_for_exit(0)
    for node in nodes:
        node.interrupt()
    assert_as_encoded(embeddings, stack_bag, mir, tmp_path)
    assert len(objects[0].poses) == 3 and clock_messages
    assert (
        json.loads(scores[-1].data)["stacks"] == json.loads(mir("score", stack_bag, "--json"))["stacks"] != []
    )
    assert {to_ns(message.header.stamp) for message in real_images} <= set(live.stamps_ns)


@pytest.mark.parametrize("form", [{"encoding": "yuv422_yuy2", "padding": 6}, {"encoding": "jpeg"}])
@pytest.mark.slow
def test_encoder_node_handles_a_looping_bag_in_any_encoding(graph, encoder, tmp_path, form):
    bag = write_bag(tmp_path / "bag", make_stereo_records(namespaces=("/l", "/r"), **form))
    received_messages = graph.listen(Image, "/replay/embedding")
    graph.start("encoder", "/replay", use_sim_time=True)
    replay = graph.start("replay", "/replay", bag=bag, loop=True, listeners="encoder")
    wait_until(lambda: len(received_messages) > 30)
    replay.interrupt()
    recording = open_demonstration(bag, Cell())
    images = np.stack([pair.images for pair in recording.pairs()])
    expected = encoder.get_embedder(recording.objects).embed(images, recording.cameras)
    published = np.array([np.frombuffer(message.data, np.float32) for message in list(received_messages)])
    assert abs(published[:, None] - expected).max(-1).min(1).max() < 1e-4


@pytest.mark.parametrize("name", ["replay", "sim_cell", "executor"])
def test_simulated_nodes_refuse_the_root_namespace(graph, name):
    assert "reserved for the real cell" in graph.start(name, "/").wait_for_exit(2)
