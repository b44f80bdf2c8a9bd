"""Combining the scores of consecutive parts of a live stream."""

from __future__ import annotations

from dataclasses import replace

from mir_perception.detectors.success import Score


def accumulate_scores(previous: Score | None, latest: Score) -> Score:
    """Return `latest`, with the objects that were lifted in `previous` too."""
    if previous is None:
        return latest
    return replace(
        latest,
        encoder=replace(latest.encoder, lifted=latest.encoder.lifted | previous.encoder.lifted),
        blobs=replace(latest.blobs, lifted=latest.blobs.lifted | previous.blobs.lifted),
    )
