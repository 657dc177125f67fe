"""The `build` command: the short path if it applies, else the full one."""

import gc
import io
import os
import sys

from modelbuild import summary
from modelbuild.base import record, terminal
from modelbuild.shortcut.replay import replay


def main() -> None:
    _replace_closed_streams()
    _allow_any_text()
    arguments = sys.argv[1:]
    try:
        code = _run(arguments)
        sys.stdout.flush()
        sys.stderr.flush()
    except KeyboardInterrupt:
        code = summary.INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        code = 0
    except OSError as error:
        terminal.say(f"error: cannot write the output: {error.strerror}")
        code = 1
    # Everything is closed by now, and the interpreter's own teardown is slow.
    os._exit(code)


def _replace_closed_streams() -> None:
    """In order, so that each gets its own descriptor before any other file can."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (open until the process ends)


def _allow_any_text() -> None:
    """BUILD.yaml may have accents in its names and paths, whatever the locale says."""
    if sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


def _run(arguments: list[str]) -> int:
    gc.disable()  # A large record is many small objects, and no cycle. The full path turns it on again.
    previous = record.load(arguments)
    stale = previous.stale_targets() if previous else None
    earlier = None if previous is None or stale is None else (previous, stale)
    if previous and stale == [] and previous.packages_hold():
        replay(previous, arguments)
        return 0

    if earlier:
        from modelbuild.shortcut.handoff import hand_off

        if (code := hand_off(arguments, *earlier)) is not None:
            return code

    from modelbuild.cli.main import run

    return run(arguments, earlier)


if __name__ == "__main__":
    main()
