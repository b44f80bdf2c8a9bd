"""Warnings that are reported with a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunWarning:
    """Something that was inferred or omitted. `code` is a stable snake_case identifier for scripts."""

    code: str
    message: str
