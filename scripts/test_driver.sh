#!/usr/bin/env bash
# Runs the driver's tests on Python 3.8 and numpy 1.17, the versions of ROS 1 Noetic.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/create_venv.sh 3.8 .venv-noetic
.venv-noetic/bin/python -m pip install --quiet numpy==1.17.4 pytest ./src/mir_sawyer
# tests/conftest.py imports the packages that need Python 3.12.
.venv-noetic/bin/python -m pytest --quiet --confcutdir tests/sawyer/driver tests/sawyer/driver "$@"
