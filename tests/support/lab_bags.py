"""Bags in the forms that labs have, written by `rosbags` and `mcap` and by none of MIR's code.

They show three coloured markers on known paths, which `measure_marker_errors_m` locates without the encoder.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace

import cv2
import numpy as np
import yaml
import zstandard
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from mir_cell.camera import triangulate
from mir_cell.cell import CANONICAL_CAMERAS

STORE = get_typestore(Stores.ROS2_JAZZY)
START_NS = 1_800_000_000 * 10**9
LAG_NS = 12_000_000
NAMESPACES = ("/camera/front_left", "/camera/front_right")
PLANAR_ENCODINGS = ("nv12", "nv21", "nv24", "i420", "yv12")
_MARKER_RGB = ((200, 40, 40), (40, 200, 40), (40, 40, 200))


def make_message(type_name, *fields):
    package, name = type_name.split("/")
    return STORE.types[f"{package}/msg/{name}"](*fields)


def make_header(frame, stamp_ns):
    return make_message(
        "std_msgs/Header", make_message("builtin_interfaces/Time", *divmod(int(stamp_ns), 10**9)), frame
    )


def get_marker_centres_m(time_s):
    """Return the marker centres (3, 3) at `time_s`. The red one moves at up to 0.08 m/s."""
    angle_rad = 2 * time_s
    red = (0.6 + 0.03 * np.cos(angle_rad), 0.01 * np.sin(angle_rad), 0.12 + 0.01 * np.sin(angle_rad))
    return np.array([red, (0.66, 0.0, 0.06), (0.6, -0.07, 0.06)])


def with_intrinsics(camera, width, height, distortion=()):
    """Return `camera` with another resolution, a wider view, and an off-centre principal point."""
    focal_px = 1.3 * min(width, height)
    intrinsics = np.array([[focal_px, 0, width * 0.52], [0, focal_px, height * 0.47], [0, 0, 1]])
    return replace(camera, width=width, height=height, intrinsics=intrinsics, distortion=tuple(distortion))


def render_markers(camera, time_s, fisheye=False):
    """Render the markers on a grey gradient, through OpenCV's lens model."""
    image = np.empty((camera.height, camera.width, 3), np.uint8)
    image[:] = np.linspace(90, 150, camera.height)[:, None, None]
    optical_from_base = np.linalg.inv(camera.base_from_optical)
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    ring_m = 0.014 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    for centre_m, colour in zip(get_marker_centres_m(time_s), _MARKER_RGB, strict=True):
        rim_m = ring_m + optical_from_base[:3] @ [*centre_m, 1]
        terms = np.array(camera.distortion or [0.0] * 4)
        pixels = project(rim_m[None], np.zeros(3), np.zeros(3), camera.intrinsics, terms)[0]
        cv2.fillConvexPoly(
            image, np.rint(pixels.reshape(-1, 2) * 16).astype(np.int32), colour, cv2.LINE_AA, 4
        )
    return image


def measure_marker_errors_m(pairs, cameras, start_s=0.0):
    """Return the distances (N, 3) from the true marker centres to their triangulated colour centroids."""
    errors_m = []
    for pair in pairs:
        images = pair.images.astype(float)
        weights = (3 * images - images.sum(-1, keepdims=True) - 100).clip(0)
        grid = np.stack(np.meshgrid(np.arange(128), np.arange(128)), -1)
        pixels = np.einsum("vyxc,yxk->cvk", weights, grid) / weights.sum((1, 2)).T[..., None]
        measured_m = triangulate(cameras, pixels)[0]
        errors_m.append(np.linalg.norm(measured_m - get_marker_centres_m(start_s + pair.time_s), axis=1))
    return np.array(errors_m)


def make_image_message(rgb, encoding, frame="", stamp_ns=0, padding=0):
    """Return an Image, or for jpeg and png a CompressedImage, in the layout that sensor_msgs defines."""
    if encoding in ("jpeg", "png"):
        data = cv2.imencode(f".{encoding}", rgb[..., ::-1])[1].ravel()
        return make_message(
            "sensor_msgs/CompressedImage",
            make_header(frame, stamp_ns),
            f"rgb8; {encoding} compressed bgr8",
            data,
        )
    height, width = rgb.shape[:2]
    if encoding in PLANAR_ENCODINGS:
        rows = _encode_planar_yuv(rgb, encoding)
    else:
        rows = _encode_pixels(rgb, encoding).reshape(height, -1).view(np.uint8)
    rows = np.pad(rows, [(0, 0), (0, padding)])
    return make_message(
        "sensor_msgs/Image",
        make_header(frame, stamp_ns),
        height,
        width,
        encoding,
        0,
        rows.shape[1],
        rows.ravel(),
    )


def _convert_to_yuv(rgb):
    bt601 = [[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]
    return rgb / 255 @ np.transpose(bt601) + [16, 128, 128]


def _encode_planar_yuv(rgb, encoding):
    yuv = _convert_to_yuv(rgb)
    height, width = rgb.shape[:2]
    chroma = yuv[..., 1:]
    if encoding != "nv24":
        chroma = chroma.reshape(height // 2, 2, width // 2, 2, 2).mean((1, 3))
    chroma = chroma[..., ::-1] if encoding in ("nv21", "yv12") else chroma
    chroma = np.moveaxis(chroma, 2, 0) if encoding in ("i420", "yv12") else chroma
    return np.rint(np.vstack([yuv[..., 0], chroma.reshape(-1, width)])).astype(np.uint8)


def _encode_pixels(rgb, encoding):
    layout = encoding.removesuffix("16").removesuffix("8")
    if encoding.endswith("16"):
        return _encode_pixels(rgb, f"{layout}8").astype("<u2") * 257
    if layout.startswith("bayer"):
        channels = np.reshape(["rgb".index(letter) for letter in layout[-4:]], (2, 2))
        mosaic = np.tile(channels, (rgb.shape[0] // 2, rgb.shape[1] // 2))
        return np.take_along_axis(rgb, mosaic[..., None], 2)
    if layout in ("yuv422", "uyvy", "yuv422_yuy2", "yuyv"):
        yuv = _convert_to_yuv(rgb).reshape(len(rgb), -1, 2, 3)
        (y0, y1), (u, v) = np.moveaxis(yuv[..., 0], 2, 0), np.moveaxis(yuv[..., 1:].mean(2), 2, 0)
        order = (u, y0, v, y1) if layout in ("yuv422", "uyvy") else (y0, u, y1, v)
        return np.rint(np.stack(order, -1)).astype(np.uint8)
    rgba = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    return np.ascontiguousarray(rgba[..., ["rgba".index(letter) for letter in layout.replace("mono", "g")]])


def make_camera_info(camera, frame="", stamp_ns=0, model="plumb_bob"):
    k = camera.intrinsics.astype(float)
    d, r, p = np.array(camera.distortion or [0.0] * 5), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel()
    roi = make_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    size = camera.height, camera.width
    return make_message(
        "sensor_msgs/CameraInfo", make_header(frame, stamp_ns), *size, model, d, k.ravel(), r, p, 0, 0, roi
    )


def make_tf_message(*links):
    """Return a TFMessage of (parent, child, pose of the child in the parent) tuples."""
    stamped = []
    for parent, child, pose in links:
        rotation = make_message("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
        transform = make_message(
            "geometry_msgs/Transform", make_message("geometry_msgs/Vector3", *pose[:3, 3]), rotation
        )
        stamped.append(
            make_message("geometry_msgs/TransformStamped", make_header(parent, 0), child, transform)
        )
    return make_message("tf2_msgs/TFMessage", stamped)


@dataclass
class Record:
    topic: str
    arrival_ns: int
    message: object

    @property
    def type(self):
        return self.message.__msgtype__

    @property
    def data(self):
        return bytes(STORE.serialize_cdr(self.message, self.type))


def make_camera_records(
    side,
    times_s,
    camera=None,
    encoding="rgb8",
    padding=0,
    namespace=None,
    frame=None,
    draw_image=render_markers,
):
    """Return one camera's transform, camera_info and frames. `draw_image(camera, time_s)` renders a frame."""
    camera, frame = camera or CANONICAL_CAMERAS[side], frame or f"optical_{side}"
    namespace = namespace or NAMESPACES[side]
    topic = f"{namespace}/image_raw" + ("/compressed" if encoding in ("jpeg", "png") else "")
    records = [
        Record("/tf_static", START_NS, make_tf_message(("base", frame, camera.base_from_optical))),
        Record(f"{namespace}/camera_info", START_NS, make_camera_info(camera, frame)),
    ]
    for time_s in times_s:
        stamp_ns = START_NS + round(time_s * 1e9)
        message = make_image_message(draw_image(camera, time_s), encoding, frame, stamp_ns, padding)
        records.append(Record(topic, stamp_ns + LAG_NS, message))
    return records


def make_stereo_records(count=12, rate_hz=10, cameras=CANONICAL_CAMERAS, namespaces=NAMESPACES, **options):
    times_s = np.arange(count) / rate_hz
    return [
        record
        for side in (0, 1)
        for record in make_camera_records(side, times_s, cameras[side], namespace=namespaces[side], **options)
    ]


def select_frames(records, side):
    return [record for record in records if record.topic.startswith(f"{NAMESPACES[side]}/image")]


def sort_by_arrival(records):
    return sorted(records, key=lambda record: record.arrival_ns)


def write_bag(path, records, storage="mcap", zstd=None):
    """Write a bag as Jazzy does. `zstd` is the compression mode: file, message or storage."""
    writer = Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()])
    if zstd:
        writer.set_compression(CompressionMode[zstd.upper()], CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for record in sort_by_arrival(records):
            if record.topic not in connections:
                connections[record.topic] = writer.add_connection(record.topic, record.type, typestore=STORE)
            writer.write(connections[record.topic], record.arrival_ns, record.data)
    return path


def write_mcap(path, records, compression="none", message_encoding="cdr", **options):
    """Write one storage file, without a directory or metadata."""
    with path.open("wb") as file:
        writer = McapWriter(file, compression=CompressionType[compression.upper()], **options)
        writer.start("ros2")
        channels = {}
        for record in sort_by_arrival(records):
            if record.topic not in channels:
                schema = writer.register_schema(record.type, "ros2msg", b"")
                channels[record.topic] = writer.register_channel(record.topic, message_encoding, schema)
            writer.add_message(channels[record.topic], record.arrival_ns, record.data, record.arrival_ns)
        writer.finish()
    return path


def fill_humble_database(database, records):
    """Write `records` in Humble's schema, which has no message definitions."""
    database.executescript(
        "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT, type TEXT, serialization_format TEXT,"
        " offered_qos_profiles TEXT);"
        "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER, data BLOB);"
        "CREATE INDEX timestamp_idx ON messages (timestamp ASC);"
    )
    topics = list({record.topic: record.type for record in records}.items())
    database.executemany("INSERT INTO topics VALUES (NULL, ?, ?, 'cdr', '')", topics)
    rows = [(topics.index((r.topic, r.type)) + 1, r.arrival_ns, r.data) for r in sort_by_arrival(records)]
    database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
    database.commit()


def write_humble_bag(path, records, parts=1, zstd=False):
    """Write a bag of `parts` files. From the eleventh on, their names do not sort in time order."""
    path.mkdir(parents=True)
    for index, part in enumerate(np.array_split(np.array(sort_by_arrival(records)), parts)):
        file = path / f"{path.name}_{index}.db3"
        with closing(sqlite3.connect(file)) as database:
            fill_humble_database(database, part)
        if zstd:
            file.with_suffix(".db3.zstd").write_bytes(zstandard.compress(file.read_bytes()))
            file.unlink()
    information = {"version": 5, "storage_identifier": "sqlite3", "message_count": len(records)}
    (path / "metadata.yaml").write_text(yaml.safe_dump({"rosbag2_bagfile_information": information}))
    return path


def read_all_files(directory):
    """Return the contents of every file under `directory`, by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
