"""The lock files, as a resolver sees them from other platforms."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
@pytest.mark.parametrize(
    "platform", ["x86_64-manylinux_2_31", "aarch64-manylinux_2_31", "aarch64-apple-darwin"]
)
def test_the_lock_has_a_wheel_for_everything_that_the_project_needs(repository, platform, python):
    target = ["--python-platform", platform, "--python-version", python, "--only-binary", ":all:"]
    extras = ["--extra", "dev", "--extra", "dask", "--extra", "micro"]
    command = ["uv", "pip", "compile", "--system-certs", "--no-annotate", "--no-header", *target, *extras]
    done = subprocess.run(
        [sys.executable, "-m", *command, "pyproject.toml", "requirements.lock"],
        cwd=repository,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    locked = {line.split()[0] for line in (repository / "requirements.lock").read_text().splitlines()}
    assert set(done.stdout.split()) <= locked


def test_building_does_not_install_torch(repository):
    assert "torch==" not in (repository / "requirements.lock").read_text()
    assert "torch==" in (repository / "requirements-test.lock").read_text()
