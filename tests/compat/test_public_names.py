"""Whatever a release made public is still there, and takes the same calls."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def today():
    # In a process of its own, where no other test has defined stages.
    command = [sys.executable, Path(__file__).parent / "public.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def released(release):
    return json.loads((release / "public.json").read_text())


def test_hooks_stages_formats_repairs_keys_flags_and_dependencies_stay(released, today):
    assert sorted(set(released["names"]) - set(today["names"])) == []


def test_python_names_stay(released, today):
    assert sorted(released["python"].keys() - today["python"].keys()) == []


def test_functions_and_classes_take_the_same_calls(released, today):
    pairs = {name: (old, today["python"].get(name)) for name, old in released["python"].items()}
    assert {name: pair for name, pair in pairs.items() if not takes_every_call(*pair)} == {}


@pytest.mark.parametrize(
    ("old", "new", "fits"),
    [
        ("a, b=1", "a, b=1, c=2, *, d=3", True),
        ("a, *, b=1", "a=0, c=2, b=1", True),
        ("a, b=1", "a, c=2, b=1", False),
        ("a, b=1", "a, b=2", False),
        ("a, b=1", "a, *, b=1", False),
        ("a", "a, /", False),
        ("a", "a, b", False),
        ("a, **more", "a", False),
    ],
)
def test_what_counts_as_the_same_calls(old, new, fits):
    assert takes_every_call(old.split(", "), new.split(", ")) == fits


def takes_every_call(old, new):
    if old is None or new is None:
        return old is None
    name = {text: text.partition("=")[0] for text in (*old, *new)}
    places_before, places_now = ([name[text] for text in positional(each)] for each in (old, new))
    kept = all(text in new or text in map(name.get, new) for text in old if text not in ("*", "/"))
    added = [text for text in new if name[text] not in map(name.get, old)]
    return (
        kept
        and places_now[: len(places_before)] == places_before
        and all("=" in text or text.startswith("*") for text in added)
    )


def positional(parameters):
    end = next((index for index, text in enumerate(parameters) if text.startswith("*")), None)
    return [text for text in parameters[:end] if text != "/"]
