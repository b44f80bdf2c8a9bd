"""Selection of the left and the right camera among a bag's image topics."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

import numpy as np

from mir_cell.cell import Cell
from mir_demo_capture.calibration import find_camera_pose
from mir_demo_capture.rosbag import serialization
from mir_demo_capture.rosbag.index import RECTIFIED_WORDS, BagIndex, ImageStream, split_words
from mir_demo_capture.rosbag.storage import READ_ALL
from mir_perception.imaging.image_decoding import VIDEO_REMEDY, decode_image, is_colour_encoding, is_grey
from mir_utils.errors import InputError

_SIDE_WORDS = ({"left", "l"}, {"right", "r"})
_OTHER_CAMERA_WORDS = {"wrist", "hand", "gripper", "head", "back", "rear"}
_DERIVED_IMAGE_WORDS = {"depth", "disparity", "confidence", "infra", "ir", "thermal", "debug", "mask"}
_DERIVED_IMAGE_WORDS |= {"annotated", "overlay", "detections", "segmentation", "preview", "embedding"}
_VARIANT_WORDS = RECTIFIED_WORDS | {"image", "raw", "color", "colour", "mono", "gray", "grey", "compressed"}
_VIDEO_TYPE_WORDS = {"ffmpeg", "theora", "video", "264", "265"}
_MIN_RELATIVE_FRAME_COUNT = 0.9


def select_camera_streams(index: BagIndex, cell: Cell) -> tuple[ImageStream, ImageStream]:
    """Return the left and the right stream.

    These are the cell's topics if the bag has them. Otherwise they are selected by topic name, then by frame
    name, then by camera position. A colour stream is always preferred to one that is grey or undecodable.

    Raises:
        InputError: the bag has fewer than two cameras, or the choice is ambiguous.
    """
    streams = list(index.images.values())
    if len(streams) > 2:
        colour_streams = _select_colour_streams(index)
        streams = colour_streams if len(_select_one_per_camera(colour_streams)) >= 2 else streams
    named = [
        _rank_streams([s for s in streams if _strip_transport(s.topic.name) == _strip_transport(entry.topic)])
        for entry in (cell.cameras.front_left, cell.cameras.front_right)
    ]
    if named[0] and named[1]:
        return named[0][0], named[1][0]
    if len(_select_one_per_camera(streams)) < 2:
        raise InputError(_describe_missing_cameras(index))
    scene_streams = [stream for stream in streams if _is_scene_stream(stream)]
    if len(_select_one_per_camera(scene_streams)) >= 2:
        streams = scene_streams
    left, right = (
        named[side][:1] or _select_one_per_camera(_rank_streams([s for s in streams if _get_side(s) == side]))
        for side in (0, 1)
    )
    if len(left) == len(right) == 1 and left != right:
        return left[0], right[0]
    # A cell file calibrates each camera by name, so the bag's poses cannot assign the sides then.
    if not cell.get_calibrated_cameras() and (pair := _select_by_position(scene_streams, index, cell)):
        return pair
    topics = ", ".join(sorted(index.images))
    raise InputError(
        f"Cannot tell the left and right cameras of {index.bag.path} among {topics}. "
        "Name the two cameras' topics in a cell file, and pass it with --cell."
    )


def _select_colour_streams(index: BagIndex) -> list[ImageStream]:
    """Return the streams that decode to colour. A format such as `jpeg` does not tell, so pixels decide."""
    streams = [stream for stream in index.images.values() if is_colour_encoding(stream.encoding)]
    # The first frames of a stream can be black or corrupt, so several are tried.
    remaining_attempts = Counter({stream.topic.name: min(len(stream.stamps_ns), 30) for stream in streams})
    colour_topics = set()
    for message in index.bag.read_messages(lambda topic: READ_ALL if remaining_attempts[topic.name] else 0):
        name = message.topic.name
        if remaining_attempts[name]:
            remaining_attempts[name] -= 1
            with suppress(InputError):
                if (fields := serialization.deserialize_message(message)) and not is_grey(
                    decode_image(fields)
                ):
                    colour_topics.add(name)
                    remaining_attempts[name] = 0
        if not remaining_attempts.total():
            break
    return [stream for stream in streams if stream.topic.name in colour_topics]


def _strip_transport(topic: str) -> str:
    return topic.strip("/").removesuffix("/compressed")


def _is_scene_stream(stream: ImageStream) -> bool:
    """Whether the topic name suggests the unprocessed view of a fixed camera."""
    return (_OTHER_CAMERA_WORDS | _DERIVED_IMAGE_WORDS).isdisjoint(split_words(stream.topic.name))


def _get_side(stream: ImageStream) -> int | None:
    """Return 0 or 1 if the topic name, or else the frame name, says left or right."""
    for name in (stream.topic.name, stream.frame):
        if len(sides := [side for side in (0, 1) if _SIDE_WORDS[side] & set(split_words(name))]) == 1:
            return sides[0]
    return None


def _rank_streams(streams: list[ImageStream]) -> list[ImageStream]:
    """Return the streams that best match a front colour camera, the fullest and least processed first."""

    def get_score(stream: ImageStream) -> tuple[bool, ...]:
        is_front = "front" in split_words(stream.topic.name)
        return _is_scene_stream(stream), is_colour_encoding(stream.encoding), is_front

    best_score = max(map(get_score, streams), default=None)
    return _sort_variants([stream for stream in streams if get_score(stream) == best_score])


def _sort_variants(streams: list[ImageStream]) -> list[ImageStream]:
    min_count = _MIN_RELATIVE_FRAME_COUNT * max((len(stream.stamps_ns) for stream in streams), default=0)
    return sorted(streams, key=lambda s: (len(s.stamps_ns) < min_count, s.rectified, len(s.topic.name)))


def _select_one_per_camera(streams: list[ImageStream]) -> list[ImageStream]:
    """Return the best of each camera's raw, compressed and rectified streams."""
    cameras: dict[tuple[str, ...], list[ImageStream]] = {}
    for stream in streams:
        key = tuple(word for word in split_words(stream.topic.name) if word not in _VARIANT_WORDS)
        cameras.setdefault(key, []).append(stream)
    return [_sort_variants(variants)[0] for variants in cameras.values()]


def _select_by_position(
    streams: list[ImageStream], index: BagIndex, cell: Cell
) -> tuple[ImageStream, ImageStream] | None:
    """Order the cameras by their bearing from the basket, if exactly two have a fixed pose."""
    located = []
    for stream in _select_one_per_camera(streams):
        with suppress(InputError):
            if (pose := find_camera_pose(index, stream)) is not None:
                located.append((stream, pose[:3, 3] - cell.basket.position_m))
    if len(located) != 2:
        return None
    (first, first_offset_m), (second, second_offset_m) = located
    return (first, second) if np.cross(first_offset_m, second_offset_m)[2] >= 0 else (second, first)


def _describe_missing_cameras(index: BagIndex) -> str:
    path = index.bag.path
    if not index.counts:
        return f"{path} is empty. Check that both cameras publish (`mir doctor`), and record again."
    for topic in index.bag.topics.values():
        if _VIDEO_TYPE_WORDS & set(split_words(topic.type)):
            return f"{topic.name} in {path} is a video stream of type {topic.type}. {VIDEO_REMEDY}."
    cameras = f"only one camera ({', '.join(index.images)})" if index.images else "no camera"
    topics = [f"{name} ({index.bag.topics[name].type})" for name in sorted(index.counts)[:10]]
    listing = "" if index.images else f" Its topics are {', '.join(topics)}."
    return (
        f"{path} has {cameras}, and a demonstration needs two cameras.{listing} Record "
        "/camera/front_left/image_raw and /camera/front_right/image_raw, as sensor_msgs Image or "
        "CompressedImage."
    )
