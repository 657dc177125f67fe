"""Create or update .venv, then mark it as current with the stamp given on standard input."""

import fcntl
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
PIP = ("pip", "install", "--quiet", "--disable-pip-version-check")


def step(doing: str, *arguments: str) -> None:
    print(f"setup: {doing}", flush=True)
    command = [str(PYTHON), "-m", *arguments]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\nerror: setup failed while {doing}; fix the cause above and run it again")


def install_for_building(*, is_new: bool) -> None:
    if is_new:
        print("setup: creating .venv", flush=True)
        venv.create(VENV, clear=True, symlinks=True, with_pip=True)
    doing = "installing the pinned packages (a few minutes, the first time)"
    step(doing, *PIP, "--no-deps", "-r", "requirements.lock")
    step("installing modelbuild, editable", *PIP, "--no-deps", "--no-build-isolation", "--editable", ".")
    step("compiling bytecode", "compileall", "-q", "core", "plugins")


def install_for_testing() -> None:
    # pip takes the CPU build of torch if one of its indexes has that, and else the large one for CUDA.
    doing = "installing PyTorch, ONNX and the rest that only tests need"
    step(doing, *PIP, "-r", "requirements-test.lock", "-c", "requirements.lock")


def install(purpose: str, stamp_file: Path, stamp: bytes) -> None:
    previous = stamp_file.read_bytes() if stamp_file.exists() and PYTHON.exists() else b""
    if previous == stamp:
        return
    if purpose == "build":
        install_for_building(is_new=previous.splitlines()[:1] != stamp.splitlines()[:1])
    else:
        install_for_testing()
    stamp_file.write_bytes(stamp)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs on whichever Python the machine has)
        sys.exit("error: modelbuild needs Python 3.11 or later; name one with PYTHON=/path/to/python3.11")
    if sys.version_info >= (3, 14):
        print("warning: TensorFlow needs an h5py that has no wheel for this Python; use PYTHON=python3.13")
    with open(ROOT / ".venv.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        install(sys.argv[1], Path(sys.argv[2]), sys.stdin.buffer.read())
