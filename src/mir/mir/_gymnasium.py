"""Registration of the Gymnasium environment, whichever of `mir` and `gymnasium` is imported first.

Gymnasium has no plugin entry points, and importing it here would slow every `import mir`.
"""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

ENVIRONMENT_ID = "mir/GoalTracking-v0"
_ENTRY_POINT = "mir_tracking_agent.trackers.rl.goal_tracking_env:make_environment"


def register_environment_on_import() -> None:
    """Register the environment now if Gymnasium is loaded, or else when it is imported."""
    if gymnasium := sys.modules.get("gymnasium"):
        _register_environment(gymnasium)
    else:
        sys.meta_path.insert(0, _GymnasiumImportHook())


def _register_environment(gymnasium: ModuleType) -> None:
    if ENVIRONMENT_ID not in gymnasium.registry:
        gymnasium.register(ENVIRONMENT_ID, entry_point=_ENTRY_POINT)


class _GymnasiumImportHook:
    """A meta path finder that delegates to the others, and registers once Gymnasium's module has run."""

    _is_delegating = False

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._is_delegating:
            return None
        self._is_delegating = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_delegating = False
        if spec and spec.loader:
            execute_module = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute_module(module)
                if module.__name__ == "gymnasium":  # A loader may be shared by several modules.
                    _register_environment(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
