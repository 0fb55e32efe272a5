# Sourced by every script in this folder.
#
# What the scripts install goes into $NIRTRAIN_CI_DIR, and is reused when they run again.
# shellcheck shell=bash
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
work=${NIRTRAIN_CI_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/nirtrain-ci}
mkdir -p "$work"

# uv compiles no bytecode when it installs, so Python must be free to save its own.
unset PYTHONDONTWRITEBYTECODE

# once NAME COMMAND...: run a set-up step, unless it has run since pyproject.toml last changed.
# Of two scripts that need the same step, the second waits for the first.
once() {
  local stamp=$work/$1.done
  shift
  (
    flock 9
    if ! cmp --silent "$root/pyproject.toml" "$stamp"; then
      # Without the lock's descriptor, which a daemon such as Wine's server would keep open.
      "$@" 9>&- >&2
      cp "$root/pyproject.toml" "$stamp"
    fi
  ) 9> "$stamp.lock"
}

install_uv() {
  python3 -m pip install --quiet --root-user-action ignore --upgrade --target "$work/uv" uv
}

# uv installs in seconds, and can install for another platform.
uv() {
  once uv install_uv
  "$work/uv/bin/uv" --quiet "$@"
}

# conda_forge FOLDER ARGUMENTS...: install packages from conda-forge into a new folder.
conda_forge() {
  local folder=$1
  shift
  if ! command -v micromamba > /dev/null; then
    echo "error: this check needs micromamba on the PATH" >&2
    return 1
  fi
  rm -rf "$folder"
  micromamba create --yes --quiet --root-prefix "$folder-packages" --prefix "$folder" \
    --override-channels --channel conda-forge "$@"
  rm -rf "$folder-packages"
}

# enter_venv NAME PYTHON: make an empty virtual environment, and put it on the PATH.
enter_venv() {
  export VIRTUAL_ENV=$work/venvs/$1
  uv venv --clear --python "$(command -v "$2")" "$VIRTUAL_ENV"
  export PATH=$VIRTUAL_ENV/bin:$PATH
  export NIRTRAIN_CACHE_DIR=$work/cache
}
