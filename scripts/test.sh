#!/usr/bin/env bash
# Installs what the tests need, and runs them. With --all, those marked `slow` too.
set -euo pipefail
cd "$(dirname "$0")/.."

case "$*" in
  '') selection='not slow' ;;
  --all) selection='' ;;
  *) echo "Usage: $0 [--all]" >&2 && exit 2 ;;
esac

unset PYTHONDONTWRITEBYTECODE  # Or every process would compile its imports anew.
scripts/setup.sh train cluster rerun dev
command -v chromium chromium-browser google-chrome >/dev/null || scripts/apt_install.sh chromium
ros_python=.venv/bin/python
if [[ -z ${ROS_DISTRO:-} ]]; then
  scripts/setup_ros.sh
  ros_python=.venv-ros/bin/python
fi

# With a process on each core, more BLAS and OpenMP threads would only spin.
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/python -m pytest --quiet --ignore tests/ros -m "$selection" \
  --numprocesses auto --maxprocesses 4 --dist loadfile
$ros_python -m pytest --quiet tests/ros -m "$selection"  # These run in real time, and so alone.
