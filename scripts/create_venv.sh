#!/usr/bin/env bash
# Usage: create_venv.sh VERSION DIRECTORY. Creates a virtual environment of an older Python, for the tests.
# If pythonVERSION does not run, micromamba installs it from conda-forge.
set -euo pipefail
version=$1 directory=$2

python=python$version
if ! "$python" -c 'import ensurepip' 2>/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "These tests need $python with its venv module, or micromamba to install it." >&2 && exit 2
  fi
  prefix=$(realpath --canonicalize-missing "$directory-python")
  python=$prefix/bin/python
  [[ -x $python ]] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "python=$version" >/dev/null
fi
"$python" -m venv "$directory"
