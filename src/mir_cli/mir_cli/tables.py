"""Plain-text tables for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mir_utils.text import escape_control_characters


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return aligned columns, with a dash for None and with control characters escaped."""
    lines = [
        ["-" if value is None else escape_control_characters(str(value)) for value in row]
        for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
