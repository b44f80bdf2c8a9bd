"""The files under v1/ were written by release 0.1.0 (commit 606c2ea), and are never regenerated.

To keep them small, the encoders lack the data of their large weights, and each tensor of the checkpoint is
one repeated value. The objects file and its mesh are inputs that the release read.
"""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def v1_directory(tmp_path, monkeypatch):
    """A copy of the version 1 files, as the working directory."""
    directory = shutil.copytree(Path(__file__).parent / "v1", tmp_path / "v1")
    monkeypatch.chdir(directory)
    return directory
