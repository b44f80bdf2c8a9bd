#!/usr/bin/env bash
# Usage: setup_ros.sh [DIRECTORY [BASE]]. Builds DIRECTORY (.venv-ros), which runs the nodes without a ROS 2 install.
# It imports the packages of BASE (.venv), and is separate because the ROS wheels start every interpreter twice.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$(realpath --canonicalize-missing "${1:-.venv-ros}")
python=$prefix/bin/python
base_python=${2:-.venv}/bin/python
get_path() { "$1" -c "import sysconfig; print(sysconfig.get_path('$2'))"; }

command -v cmake >/dev/null && command -v g++ >/dev/null && command -v make >/dev/null ||
  scripts/apt_install.sh cmake g++ make

"$base_python" -m venv "$prefix"
"$python" -m pip install --quiet --requirement scripts/ros-requirements.txt
site_packages=$(get_path "$python" purelib)
echo "import site; site.addsitedir(r'$(get_path "$base_python" purelib)')" >"$site_packages/with_mir.pth"

# The wheels' CMake files name the include directories of the machine that built them.
numpy_include=$("$python" -c 'import numpy; print(numpy.get_include())')
grep -rlZ --include='*.cmake' '/opt/python/cp3' "$prefix/share" | xargs -0r sed -i -E \
  -e "s|/opt/python/cp3[^;\"]*/numpy/_?core/include|$numpy_include|g" \
  -e "s|/opt/python/cp3[^;\"]*/include/python3[0-9.]*|$(get_path "$python" include)|g" || true

export AMENT_PREFIX_PATH=$prefix CMAKE_PREFIX_PATH=$prefix PATH=$prefix/bin:$PATH
build_directory=$prefix/build/mir_interfaces
mkdir -p "$build_directory"
{
  cmake -S src/mir_interfaces -B "$build_directory" -Wno-dev -DCMAKE_INSTALL_PREFIX="$prefix" \
    -DPython3_EXECUTABLE="$python" -DBUILD_TESTING=OFF &&
    cmake --build "$build_directory" --target install --parallel "$(nproc)"
} >"$build_directory/build.log" 2>&1 || { tail -n 40 "$build_directory/build.log" >&2 && exit 1; }
