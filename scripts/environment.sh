# Sourced with $root set. `set_up build` makes $root/.venv match pyproject.toml and requirements.lock,
# and `set_up test` adds what requirements-test.lock lists.

# The folder is part of the stamp because a virtual environment does not survive a move.
wanted_stamp() {
    echo "$root"
    cat "$root/pyproject.toml" "$root/requirements.lock"
    [ "$1" = build ] || cat "$root/requirements-test.lock"
}

set_up() {
    stamp="$root/.venv/$([ "$1" = build ] || echo test-)stamp"
    if ! { [ -x "$root/.venv/bin/python" ] && wanted_stamp "$1" | cmp -s - "$stamp"; }; then
        wanted_stamp "$1" | "${PYTHON:-python3}" "$root/scripts/install.py" "$1" "$stamp" >&2
    fi
}
