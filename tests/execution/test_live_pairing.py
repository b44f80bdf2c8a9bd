import numpy as np
import pytest

from mir_perception.imaging.stereo_synchronizer import StereoSynchronizer


@pytest.mark.parametrize("offsets_ms", [(0, 0), (400, 450), (400, 436), (900, 830), (20, 700), (-3000, 0)])
def test_frames_are_paired_by_arrival_when_stamps_are_early(offsets_ms):
    rng, pairer, pairs = np.random.default_rng(0), StereoSynchronizer(), []
    for index in range(60):
        for side, offset_ms in enumerate(offsets_ms):
            capture_ms = 10**6 + 50 * index + 3 * side
            arrival_ns = round((capture_ms + rng.uniform(20, 25)) * 10**6)
            pairs += pairer.add(side, (capture_ms - offset_ms) * 10**6, arrival_ns, index)
    assert len(pairs) >= 55 and all(left == right for _, left, right in pairs)
