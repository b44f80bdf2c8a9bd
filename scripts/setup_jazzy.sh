#!/usr/bin/env bash
# Builds .venv-jazzy-ros, which runs the nodes as ROS 2 Jazzy does: on Python 3.12, with constraints-jazzy.txt.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/create_venv.sh 3.12 .venv-jazzy
.venv-jazzy/bin/python -m pip install --quiet --constraint constraints-jazzy.txt --editable '.[dev]'
scripts/setup_ros.sh .venv-jazzy-ros .venv-jazzy
