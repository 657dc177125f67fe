"""Whether a stage has to run, and running it. This knows nothing of order."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from modelbuild.api.errors import BuildError, storage_error
from modelbuild.api.execution import Cache, Executor, MissingBlob, Outcome, Result, Tree
from modelbuild.api.notes import Notes
from modelbuild.plan.base_plan import CollectNode
from modelbuild.plan.graph import StageNode, StageOutput
from modelbuild.plugins.reads import Reads, describe
from modelbuild.run.collector import collect
from modelbuild.run.fetcher import Fetcher
from modelbuild.run.jobs import JobMaker
from modelbuild.run.manifest import Manifest, Manifests
from modelbuild.run.results import Results, StageResult, failure
from modelbuild.run.scheduler import Task
from modelbuild.store.blobs import data_digest, tree_size
from modelbuild.store.store import Store
from modelbuild.tracker import Tracker, Unreadable

# Until a stage has been timed, one that needs more memory is taken to need more time.
_LEAST_SECONDS = 0.5
_BYTES_PER_SECOND = 1 << 26


class Listener(Protocol):
    def started(self, node: StageNode, manifest: Manifest, changed_reads: Sequence[str]) -> None: ...

    def progressed(self, node: StageNode, text: str) -> None: ...

    def finished(self, node: StageNode, done: StageResult) -> None: ...


@dataclass
class Rebuilder:
    tracker: Tracker
    store: Store
    caches: Sequence[Cache]
    manifests: Manifests
    reads: Reads
    jobs: JobMaker
    warn: Callable[[str], None]
    executor: Callable[[], Executor]
    listener: Listener | None = None
    dump_ir: bool = False
    #: Set once content has gone missing: a result then counts only if all its files are intact.
    verify_hits: bool = False
    #: Outlives an attempt, so that what ran in one is still reported after the next.
    by_key: dict[str, StageResult] = field(default_factory=dict)
    results: Results = field(default_factory=Results)

    def __post_init__(self) -> None:
        self.fetcher = Fetcher(self.store.blobs, self.caches)
        self._asked_caches: set[str] = set()
        self._offered: set[str] = set()
        self._not_kept: set[str] = set()
        self._changed_reads: dict[str, list[str]] = {}
        self._trusted: set[str] = set()
        self._seconds: dict[str, float] = {}

    def examine(self, node: StageNode, *, offer: bool = True) -> bool | Task:
        """Settle a node whose dependencies have results, or give the task that will."""
        if isinstance(node, CollectNode):
            return self._settle(node, collect(node, self.results, self.store.blobs))
        try:
            inputs = self.inputs(node)
        except Unreadable as unreadable:
            return self._settle(node, self._failure_to_read(node, unreadable))
        manifest = self.results.manifests[node] = self.manifests.of(node, inputs)
        key = manifest.key
        must_run = node.always_run or (self.dump_ir and node.stage.dumps_ir)
        # Read first, since an answer may arrive on another thread at any moment.
        was_asked = key in self._asked_caches
        if done := self._known(key, must_run):
            if (
                offer
                and self.caches
                and done.status in ("ran", "cached")
                and not node.always_run
                and key not in self._offered
            ):
                return Task(("offer", key), lambda: self._offer(node, done), is_light=True)
            return self._settle(node, done)
        if self.caches and not must_run and not was_asked:
            return Task(("ask", key), lambda: self._ask_caches(key), is_light=True)
        memory = math.inf if node.always_run else node.stage.memory(sum(map(tree_size, inputs.values())))
        return Task(key, lambda: self._run(node, key, manifest, inputs), memory)

    def inputs(self, node: StageNode) -> dict[str, Tree]:
        """The content of those inputs that are known by now."""
        return {
            name: self.results.content(source)
            if isinstance(source, StageOutput)
            else self.tracker.tree(source)
            for name, source in node.inputs.items()
            if not isinstance(source, StageOutput) or source.node in self.results.by_node
        }

    def changed_reads(self, manifest: Manifest) -> list[str]:
        """Why a result that has this key was passed over, if one was."""
        return [f"{describe(read)} changed" for read in self._changed_reads.get(manifest.key, ())]

    def expected_seconds(self, node: StageNode) -> float:
        name = node.stage.name
        if name not in self._seconds:
            guess = _LEAST_SECONDS + node.stage.memory(0) / _BYTES_PER_SECOND
            self._seconds[name] = self.store.database.get("seconds", name) or guess
        return self._seconds[name]

    def _settle(self, node: StageNode, done: StageResult) -> bool:
        self.results.by_node[node] = done
        if self.listener:
            self.listener.finished(node, done)
        return done.status != "failed"

    def _failure_to_read(self, node: StageNode, unreadable: Unreadable) -> StageResult:
        manifest = self.results.manifests[node] = self.manifests.of(node, {})
        # Named as a stage names its inputs, which the report turns into the user's paths.
        shown = next(
            f"<input {name}>{unreadable.path.removeprefix(str(source.root))}"
            for name, source in node.inputs.items()
            if not isinstance(source, StageOutput) and unreadable.path in source.stamps
        )
        key = data_digest([manifest.to_json(), unreadable.path])
        return StageResult(key, "failed", failure(unreadable.error(shown)))

    def _known(self, key: str, must_run: bool) -> StageResult | None:
        done = self.by_key.get(key)
        if done is None and not must_run and (result := self.store.get(key)) and self._serves(key, result):
            done = StageResult(key, "cached", Outcome(result))
        if done and self._is_usable(key, done.outcome.result):
            return self.by_key.setdefault(key, done)
        return None

    def _serves(self, key: str, result: Result) -> bool:
        """Whether what the stage was seen to read is still the same. The key covers only what it declared."""
        changed = self.reads.changed(Notes.from_json(result.notes).reads)
        if changed:
            self._changed_reads.setdefault(key, changed)
        return not changed

    def _is_usable(self, key: str, result: Result) -> bool:
        if self.verify_hits and key not in self._trusted:
            try:
                self.fetcher.fetch(result.files, verify=True)
            except MissingBlob:
                return False
            self._trusted.add(key)
        return True

    def _ask_caches(self, key: str) -> None:
        for cache in self.caches:
            if (result := cache.get(key)) and self._serves(key, result) and self._is_usable(key, result):
                self.store.put(key, result, self.store.blobs)
                self.by_key[key] = StageResult(key, "remote", Outcome(result))
                break
        # Only now: another node with this key must wait for the answer, not start to run.
        self._asked_caches.add(key)

    def _offer(self, node: StageNode, done: StageResult) -> None:
        """Local hits are offered too, so that a cache added later is filled by the next build."""
        self._offered.add(done.key)
        if done.key not in self._not_kept and self.jobs.code_is_current(node):
            for cache in self.caches:
                cache.put(done.key, done.outcome.result, self.store.blobs)

    def _run(self, node: StageNode, key: str, manifest: Manifest, inputs: Mapping[str, Tree]) -> None:
        executor = self.executor()
        start = time.monotonic()
        if self.listener:
            self.listener.started(node, manifest, self.changed_reads(manifest))
        try:
            # What this build has used so far is now safe from another command's `gc`.
            self.store.scratch.new_path()
            self.store.database.flush()
            self.fetcher.take_sources(self.jobs.snapshots(node), verify=self.verify_hits)
            for tree in inputs.values():
                self.fetcher.fetch(tree)
            outcome, differing = self._execute(executor, node, manifest, inputs)
        except OSError as error:
            outcome, differing = failure(storage_error(error)), []
        except BuildError as error:
            outcome, differing = failure(error), []
        seconds = time.monotonic() - start
        if not outcome.error:
            self.store.database.put("seconds", node.stage.name, seconds)
            if differing:
                self._not_kept.add(key)
                self.tracker.record.reusable = False
                self.warn(
                    f"{describe(differing[0])} is not what {node.stage.name} read; its result is not kept"
                )
            elif not node.always_run and self.jobs.code_is_current(node):
                self.store.put(key, outcome.result, self.store.blobs)
        self._trusted.add(key)
        self.by_key[key] = StageResult(key, "failed" if outcome.error else "ran", outcome, start, seconds)

    def _execute(
        self, executor: Executor, node: StageNode, manifest: Manifest, inputs: Mapping[str, Tree]
    ) -> tuple[Outcome, list[str]]:
        """Also gives the reads that differ here and now from what the stage saw."""

        def progress(text: str) -> None:
            if self.listener:
                self.listener.progressed(node, text)

        # Another machine is sent only the variables that the stage has asked for, in an earlier try.
        asked: set[str] = set()
        while True:
            job = self.jobs.make(node, manifest, inputs, asked, dump_ir=self.dump_ir)
            outcome = executor.run(job, self.store.blobs, progress)
            differing = self.reads.changed(Notes.from_json(outcome.result.notes).reads)
            wanted = {read.partition(" ")[2] for read in differing if read.startswith("variable ")}
            if wanted <= asked:
                return outcome, differing
            asked |= wanted
