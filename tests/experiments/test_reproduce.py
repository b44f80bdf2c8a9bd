import json
from pathlib import Path

import numpy as np
import pytest
from onnx_models import write_constant_model

from mir_experiments.reproduction import embeddings, paper_results
from mir_experiments.reproduction.embeddings import EmbeddedEpisodes, compute_scores
from mir_perception.embedders import get_encoder_path, load_onnx_embedder
from mir_perception.learning import train


def test_the_papers_encoders_are_small_and_were_trained_alike():
    origins = [load_onnx_embedder(name).origin for name in paper_results.RATES]
    assert [origin["settings"]["method"] for origin in origins] == list(paper_results.RATES)
    assert len({origin["steps_done"] for origin in origins}) == 1
    assert {tuple(origin["recipe"]["domains"]) for origin in origins} == {("random", "arm", "invisible")}
    assert sum(get_encoder_path(name).stat().st_size for name in paper_results.RATES) < 12e6


def test_reachability_and_alignment_on_a_worked_example():
    time_s = np.arange(4.0)
    embeddings = {"hand": np.array([[0.0], [1], [3], [2]]), "canonical": np.array([[4.0], [1], [3], [2]])}
    positions_m = 0.01 * time_s[:, None, None] * np.ones((3, 1)) * (1, 0, 0)
    # Distances 1, 3, 2 from the hand's start, and 3, 1, 2 from the other; frame 0 is matched to frame 1.
    assert compute_scores([EmbeddedEpisodes(time_s, positions_m, embeddings)]) == [
        "0.500",
        "-0.500",
        "0.25",
        "2.5",
    ]


@pytest.fixture
def one_table_cell(monkeypatch):
    monkeypatch.setattr(paper_results, "RATES", {"mir-paper": paper_results.RATES["mir-paper"]})
    monkeypatch.setattr(paper_results, "MANIPULATORS", ("invisible",))


@pytest.mark.slow
def test_reproduction_tabulates_embedding_results_beside_the_papers_and_resumes(mir, one_table_cell, browse):
    options = ("--demos", 1, "--attempts", 2, "--workers", 1, "--encoder", write_constant_model("zero.onnx"))
    output = mir("reproduce", "tables", *options)
    _, stacked = json.loads(Path("runs/papers/tables.json").read_text())["sections"]
    assert [row[:2] for row in stacked["rows"]] == [
        ["mir-paper", "100 (21–100) / 38"],
        ["mir", "100 (21–100)"],
        ["zero.onnx", "0 (0–79)"],
    ]
    assert "zero.onnx" in browse(Path("runs/papers/index.html")).content()
    assert mir("reproduce", "tables", *options) == output
    assert "other options" in mir("reproduce", "--demos", 2, status=2)


@pytest.mark.slow
def test_full_reproduction_trains_the_encoders_that_it_plots(mir, one_table_cell, browse, monkeypatch):
    monkeypatch.setattr(embeddings, "_PICTURED", ("mir-paper", "mir"))
    monkeypatch.setattr(train, "_HELD_OUT_BATCHES", 1)
    mir("reproduce", "embeddings", "--full", "--demos", 1, "--steps", 1, "--episodes", 2, "--workers", 1)
    origin = load_onnx_embedder("runs/papers/encoders/mir-paper.onnx").origin
    assert origin["steps_done"] == 1 and origin["settings"]["augment"]
    page = browse(Path("runs/papers/index.html"))
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 3


def test_encode_takes_positions_from_the_detector_with_any_encoder(mir, stack_bag, tmp_path):
    for name in ("mir", "gcp"):
        mir("encode", stack_bag, "--encoder", name, "--out", tmp_path / f"{name}.npz")
    default, other = (np.load(tmp_path / f"{name}.npz") for name in ("mir", "gcp"))
    assert other["positions"] == pytest.approx(default["positions"])
    assert not np.allclose(other["embedding"], default["embedding"], atol=0.1)
