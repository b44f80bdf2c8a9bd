"""A blocking client of the simulated cell's service `sim_cell/reset`."""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable

from mir_interfaces.srv import ResetObjects

from mir_cell.object_serialization import serialize_objects
from mir_cell.scene import Scene
from mir_ros.conversions import make_pose
from mir_ros.node import MirNode
from mir_utils.errors import InputError

SERVICE_NAME = "sim_cell/reset"
_TIMEOUT_S, _POLL_PERIOD_S = 60.0, 0.02


class SimResetClient:
    """Calls `check_stop`, which may raise, while it waits. `node` must spin in another thread."""

    def __init__(self, node: MirNode, check_stop: Callable[[], None]) -> None:
        self._client, self._check_stop = node.create_client(ResetObjects, SERVICE_NAME), check_stop

    def reset_objects(self, scene: Scene) -> None:
        """Return once the arm is parked and the objects are placed. Raises `InputError` if refused."""
        request = ResetObjects.Request(
            objects=array("B", serialize_objects(scene.objects)),
            poses=[make_pose(pose) for pose in scene.poses],
        )
        self._wait_until(self._client.service_is_ready)
        response = self._client.call_async(request)
        self._wait_until(response.done)
        if not response.result().success:
            raise InputError(response.result().message)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        deadline_s = time.monotonic() + _TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline_s:
                raise InputError("The simulated cell is not running. Start it with imitate.launch.py.")
            self._check_stop()
            time.sleep(_POLL_PERIOD_S)
