"""A bundle in memory: linked, initialized, and freed with its last reference."""

from __future__ import annotations

import weakref
from pathlib import Path
from typing import Any

from modelbuild_mlrt import bundle, tf_internals
from modelbuild_mlrt.bytecode import read_executable
from modelbuild_mlrt.errors import damaged
from modelbuild_mlrt.runtime import tasks
from modelbuild_mlrt.runtime.forks import is_forked
from modelbuild_mlrt.runtime.interpreter import Values
from modelbuild_mlrt.runtime.linker import Linker
from modelbuild_mlrt.runtime.tf_kernels import Kernel, KernelFactory
from modelbuild_mlrt.weights import decode_weight, read_weights


class Program:
    def __init__(self, folder: Path) -> None:
        self.manifest = manifest = bundle.Manifest.read(folder)
        executable = read_executable(manifest.read_file(folder, bundle.BYTECODE))
        library = tf_internals.FunctionDefLibrary.FromString(manifest.read_file(folder, bundle.LIBRARY))
        resources = {
            weight.slot: tf_internals.to_tensor(decode_weight(weight, data))
            for weight, data in read_weights(folder, manifest.weights)
        }
        factory = KernelFactory(library)
        weakref.finalize(self, _release, factory, resources).atexit = False
        #: By op key. An entry may be replaced, to observe that op.
        self.kernels: dict[int, Kernel] = {}
        self._routines = Linker(executable, factory, self.kernels, resources).routines
        for signature in manifest.interface.signatures:
            if signature.name not in self._routines:
                raise damaged(f"the bytecode has no function for the signature `{signature.name}`")
        for name in bundle.INITIALIZERS:
            self.initialize(name)
        for weight in manifest.weights:
            if weight.load_only:
                del resources[weight.slot]

    def call(self, function: str, arguments: Values) -> Values:
        return tasks.run(self._routines[function](arguments))

    def initialize(self, initializer: str) -> None:
        if initializer in self._routines:
            self.call(initializer, ())


def _release(factory: KernelFactory, resources: dict[int, Any]) -> None:
    if not is_forked():
        factory.release()
    resources.clear()
