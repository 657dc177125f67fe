"""`modelbuild_xla.load` against `tf.function(jit_compile=True)`, and the C library against that loader.

Each side has a process of its own, so that its memory is its own, and they take turns.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

from served import build, find_sources, flags, sample
from timing import Call, Time, cells, in_turns, turn_of

# The example program, changed to take a turn for each line that it reads, as the Python processes do.
C_TURNS = r"""
  for (char line[8]; puts("ready"), fflush(stdout), fgets(line, 8, stdin);) {
    CALL
    double wall = now(CLOCK_MONOTONIC), cpu = now(CLOCK_PROCESS_CPUTIME_ID), count = 0;
    for (; !count || now(CLOCK_MONOTONIC) < wall + 10; count++) CALL
    printf("%f %f\n", (now(CLOCK_MONOTONIC) - wall) / count, (now(CLOCK_PROCESS_CPUTIME_ID) - cpu) / count);
  }
  return 0;
"""
C_CLOCK = """
#include <time.h>
static double now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}
"""


class Server:
    """A process that says `ready`, and times its model whenever it is sent a line."""

    def __init__(self, *command: object, one_core: bool = False) -> None:
        cores = sorted(os.sched_getaffinity(0))
        self._process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"},
            preexec_fn=lambda: os.sched_setaffinity(0, cores[:1] if one_core else cores),
        )

    def turn(self) -> Time:
        self._process.stdout.readline()
        print(file=self._process.stdin, flush=True)
        return Time(*map(float, self._process.stdout.readline().split()))

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6

    def stop(self) -> None:
        self._process.communicate()


def main() -> None:
    asked = flags(__doc__)
    sources = find_sources(["mlp", "kws_savedmodel", "mobilenet_v2"])
    built = build(
        "xla", {name: {"source": path, "options": {"c_library": True}} for name, path in sources.items()}
    )
    if asked.prepare:
        return
    print("| Ours | Model | Peer | Ours | Ratio | Ratio of CPU time | Peer's memory | Ours | Ratio |")
    print("|---" * 9 + "|")
    for name, source in sources.items():
        loader = sys.executable, __file__, "load", built / name
        if re.search(asked.only, title := f"`load` | {name}"):
            compare(title, Server(sys.executable, __file__, "jit", source), Server(*loader))
        if re.search(asked.only, title := f"C library | {name}"):
            compare(title, Server(*loader, one_core=True), Server(c_program(built / name), one_core=True))


def compare(title: str, peer: Server, ours: Server) -> None:
    peer.turn(), ours.turn()  # Both start up before the clock does.
    times = in_turns(peer.turn, ours.turn)
    theirs, own = peer.peak_megabytes(), ours.peak_megabytes()
    print(f"| {title} | {cells(*times)} | {theirs:.0f} MB | {own:.0f} MB | {own / theirs:.2f} |", flush=True)
    peer.stop()
    ours.stop()


def c_program(artifact: Path) -> Path:
    example = Path(f"{artifact}.example.c").read_text()
    call = re.search(r"\w+_call_\w+\(.*", example)[0]
    inputs = re.findall(r"static float (in_\w+)\[", example)
    filling = "".join(
        f"for (int i = 0; i < sizeof {x} / 4; i++) {x}[i] = i * 37 % 101 / 50.0 - 1;" for x in inputs
    )
    Path(f"{artifact}.c").write_text(C_CLOCK + example.replace(call, filling + C_TURNS.replace("CALL", call)))
    flags = [f"{artifact}.so", "-Wl,-rpath,$ORIGIN", "-o", f"{artifact}.run"]
    subprocess.run(["cc", f"{artifact}.c", *flags], check=True)
    return Path(f"{artifact}.run")


def jit(path: str) -> Call:
    """From arrays to arrays, as the loader's signature is."""
    import tensorflow as tf

    model = tf.saved_model.load(path)
    signature = model.signatures["serving_default"]
    inputs = {name: sample(spec.shape) for name, spec in signature.structured_input_signature[1].items()}
    compiled = tf.function(lambda inputs, model=model: signature(**inputs), jit_compile=True)
    return lambda: {name: tensor.numpy() for name, tensor in compiled(inputs).items()}


def load(path: str) -> Call:
    import modelbuild_xla

    signature = modelbuild_xla.load(path).signatures["serving_default"]
    inputs = {spec.name: sample(spec.shape) for spec in signature.inputs}
    return lambda: signature(**inputs)


def serve(call: Call) -> None:
    print("ready", flush=True)
    for _ in sys.stdin:
        print(*turn_of(call), "\nready", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["jit", path]:
            serve(jit(path))
        case ["load", path]:
            serve(load(path))
        case _:
            main()
