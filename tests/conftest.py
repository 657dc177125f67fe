import fcntl
import hashlib
import os
import random
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from modelbuild_tf import ENVIRONMENT

# Tests that call TensorFlow in their own process get the numerics that stages have.
os.environ.update(ENVIRONMENT)
# Two processes of tests share the warm servers, and would otherwise retire each other's.
os.environ.setdefault("MODELBUILD_WORKERS_MAX", "40")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Keras seeds its initial weights from here, also in fixtures that outlive one test."""
    random.seed(0)


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("MODELBUILD_TEST_DATA")
    if not folder:
        pytest.skip("MODELBUILD_TEST_DATA does not name the folder of corpus models")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def installed_apart():
    """Gives the Python of a separate environment with these requirements, which is kept between runs."""

    def python(name, *requirements):
        wanted = hashlib.sha256(repr((sys.version, requirements)).encode()).hexdigest()[:12]
        folder = Path.home() / ".cache/modelbuild-tests" / f"{name}-{wanted}"
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "ready").exists():
                venv.create(folder / "venv", clear=True, symlinks=True)
                pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
                command = [*pip, "install", "--no-compile", *requirements]
                done = subprocess.run(command, capture_output=True, text=True)
                if done.returncode:
                    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"pip failed: {done.stderr}")
                (folder / "ready").touch()
        return folder / "venv/bin/python"

    return python
