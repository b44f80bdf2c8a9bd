#!/usr/bin/env bash
# Installs MIR into .venv. Arguments name extras of pyproject.toml, such as train or dev.
set -euo pipefail
cd "$(dirname "$0")/.."

python=python$(<.python-version)
if [[ -n ${ROS_DISTRO:-} ]]; then  # The nodes need the Python that ROS was built for.
  python=${MIR_ROS_PYTHON:-/usr/bin/python3}
fi
if ! command -v "$python" >/dev/null; then
  echo "MIR needs $python: ONNX Runtime has no build for later ones. Install it, or source ROS 2 Jazzy or Lyrical." >&2
  exit 2
fi
version=$("$python" -c 'import sys; print(*sys.version_info[:2], sep=".")')
case $version in
  3.12) constraints='constraints-jazzy.txt' ;;  # Jazzy's messages are built on numpy 1.26.
  "$(<.python-version)") constraints=constraints.txt ;;
  *) echo "ROS 2 ${ROS_DISTRO:-} uses Python $version. MIR supports Jazzy (3.12) and Lyrical (3.14)." >&2 && exit 2 ;;
esac
if [[ -e .venv/bin/python && $(.venv/bin/python --version) != "Python $version".* ]]; then
  echo ".venv has $(.venv/bin/python --version), and this shell needs $python. Remove .venv, and run this again." >&2
  exit 2
fi
# Without ROS, a .venv of Lyrical's Python version may be another build, which cannot see ROS's system packages.
if [[ -n ${ROS_DISTRO:-} && -e .venv/bin/python && ! .venv/bin/python -ef $python ]]; then
  echo ".venv was not made from $python, which ROS 2 $ROS_DISTRO uses. Remove .venv, and run this again." >&2
  exit 2
fi

packages=(libegl1 libgl1 libgl1-mesa-dri)  # To render with no display.
"$python" -c 'import ensurepip' 2>/dev/null || packages+=("${python##*/}-venv")
scripts/apt_install.sh "${packages[@]}"

"$python" -m venv ${ROS_DISTRO:+--system-site-packages} .venv
extras=$(IFS=,; echo "$*")
# The extras bring thousands of modules that are never imported, and take minutes to compile.
install=(.venv/bin/python -m pip install --quiet ${extras:+--no-compile})
if [[ -n ${MIR_USE_UV:-} ]]; then  # uv unpacks torch in a third of the time, but ignores pip's settings.
  "${install[@]}" uv
  install=(.venv/bin/uv pip install --quiet --python .venv)
fi
requirements=(--editable ".${extras:+[$extras]}")
if [[ -n ${ROS_DISTRO:-} ]] && ! .venv/bin/python -c 'import colcon_ros' 2>/dev/null; then
  requirements+=(colcon-common-extensions)
fi
"${install[@]}" --constraint "$constraints" "${requirements[@]}"
