"""Plugins that were written for a release pass their own tests, installed beside today's."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from modelbuild.testing import Workspace


def test_released_plugins_pass_their_own_tests(release, tmp_path):
    plugins = sorted(shutil.copytree(release / "plugins", tmp_path / "plugins").iterdir())
    venv.create(tmp_path / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "venv"}))
    borrowed = (path for path in sys.path if Path(path).name in ("site-packages", "dist-packages", "src"))
    (site / "borrowed.pth").write_text("\n".join(borrowed))
    variables = os.environ | Workspace(tmp_path).environment

    def run(*arguments):
        command = [tmp_path / "venv/bin/python", "-m", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    constraints = release / "plugins/onnx/constraints.txt"
    installed = run("pip", "install", "--no-build-isolation", "--no-compile", "-c", constraints, *plugins)
    if installed.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"pip failed: {installed.stderr}")
    # Each test of conformance would import TensorFlow afresh; today's scaffold and example run theirs.
    options = ["-p", "modelbuild.testing", "-k", "not conforms", "--basetemp", tmp_path / "tests"]
    done = run("pytest", "--rootdir", tmp_path, *options, *plugins)
    assert done.returncode == 0, done.stdout + done.stderr
