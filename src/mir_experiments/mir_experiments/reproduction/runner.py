"""Running the parts of a reproduction, and its page."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict

from mir_experiments.reproduction import ablation, embeddings, mpo_sanity_checks, qualitative, tables
from mir_experiments.reproduction.config import ExperimentContext, ReportSection
from mir_perception.encoder import Encoder
from mir_utils.atomic_io import prepare_output_directory, write_text_atomic
from mir_utils.errors import InputError
from mir_utils.html_report import render_page

FORMAT = 2
PAGE = "index.html"
PARTS: dict[str, Callable[[ExperimentContext], list[ReportSection]]] = {
    "tables": tables.build_encoder_tables,
    "embeddings": embeddings.evaluate_embeddings,
    "cases": qualitative.run_qualitative_cases,
    "trackers": tables.build_tracker_table,
    "control": mpo_sanity_checks.run_control,
    "ablation": ablation.run_ablation,
}


def reproduce(context: ExperimentContext, parts: Sequence[str]) -> list[ReportSection]:
    """Run the `parts` that have no result yet. Each is stored as JSON, and the page shows all stored ones."""
    if unknown := set(parts) - set(PARTS):
        raise InputError(f"There is no part {min(unknown)!r}. Choose from {', '.join(PARTS)}.")
    hashes = [Encoder(name).sha256 for name in context.config.encoders]
    prepare_output_directory(
        context.out, "settings.json", {"format": FORMAT, "sha256": hashes} | asdict(context.config)
    )
    for name in parts:
        if not (path := context.out / f"{name}.json").exists():
            started_s, sections = time.monotonic(), [asdict(section) for section in PARTS[name](context)]
            write_text_atomic(
                path, json.dumps({"seconds": round(time.monotonic() - started_s), "sections": sections})
            )
        page = render_page(__package__, "reproduction.html", sections=_load_sections(context, list(PARTS)))
        write_text_atomic(context.out / PAGE, page)
    return _load_sections(context, parts)


def _load_sections(context: ExperimentContext, parts: Sequence[str]) -> list[ReportSection]:
    paths = [path for name in parts if (path := context.out / f"{name}.json").exists()]
    return [
        ReportSection(**section) for path in paths for section in json.loads(path.read_bytes())["sections"]
    ]
