# shellcheck shell=sh
# Sourced by the other scripts, which set $root to the checkout.

find_python() {
    if [ -n "${PYTHON:-}" ]; then set -- "$PYTHON"; else set -- python3 python3.14 python3.13 python3.12 python3.11; fi
    for python; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    echo "Python 3.11 or newer is needed (tried $*). Install it, or set PYTHON to its path." >&2
    exit 1
}

# use_environment NAME EXTRA: put .venv-NAME on PATH, with requirements/NAME.txt and surefoot[EXTRA] installed.
use_environment() {
    find_python
    venv="${root:?}/.venv-$1"
    pins="$root/requirements/$1.txt"
    fingerprint=$({ "$python" -VV; echo "$root"; cat "$pins" "$root/pyproject.toml"; } | cksum)
    if [ "$fingerprint" != "$(cat "$venv/fingerprint" 2>/dev/null)" ] || [ ! -x "$venv/bin/python" ]; then
        echo "Setting up $venv" >&2
        "$python" -m venv --clear "$venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$pins" -e "${root}[$2]"
        echo "$fingerprint" >"$venv/fingerprint"
    fi
    PATH="$venv/bin:$PATH"
}
