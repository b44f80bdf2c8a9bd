"""Print how each object moves in a recording: python examples/inspect_tracks.py BAG"""

import sys

import numpy as np

import mir

recording = mir.load_demonstration(sys.argv[1])
tracks = mir.track_objects(recording)
print(f"{len(tracks.time_s)} stereo pairs over {tracks.time_s[-1]:.1f} s")
for index, name in enumerate(tracks.names):
    path_m = tracks.positions_m[:, index]
    displacement_mm = 1000 * np.linalg.norm(path_m[-1] - path_m[0])
    visible_fraction = tracks.is_visible[:, index].mean()
    print(f"{name}: moves {displacement_mm:.0f} mm, visible in {visible_fraction:.0%} of the pairs")
print("Stacks at the end:", mir.score_recording(recording)["stacks"])
