"""Trackers are plugins: classes that an installed package names in the entry-point group `GROUP`."""

from __future__ import annotations

from importlib.metadata import entry_points

from mir_sim_bridge.plan import Tracker
from mir_utils.errors import InputError, require_extra

GROUP = "mir.trackers"


def load_tracker(name: str) -> Tracker:
    plugins = entry_points(group=GROUP)
    if name not in plugins.names:
        choices = ", ".join(sorted(plugins.names))
        raise InputError(f"No tracker named {name!r} is installed. Choose from: {choices}.")
    with require_extra("train"):
        return plugins[name].load()()


def select_tracker_name(requested_name: str | None, has_positions: bool) -> str:
    """Return `requested_name`, or if it is empty the default for an encoder with or without positions."""
    return requested_name or ("sampling" if has_positions else "embedding")
