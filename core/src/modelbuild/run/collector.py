"""Carries out `Collect`: one target's artifacts and report, as an input of another."""

from __future__ import annotations

import hashlib

from modelbuild.api.errors import BuildError, did_you_mean
from modelbuild.api.execution import Blobs, Outcome, Result, Tree
from modelbuild.plan.base_plan import REPORT_ENDING, CollectNode
from modelbuild.run.report import gather, json_bytes
from modelbuild.run.results import Results, StageResult, failure
from modelbuild.store.blobs import data_digest, nested, subtree


def collect(node: CollectNode, results: Results, blobs: Blobs) -> StageResult:
    try:
        tree = _wanted(node, results, blobs)
    except BuildError as error:
        return StageResult(data_digest(error.message), "failed", failure(error))
    return StageResult(data_digest(tree), "cached", Outcome(Result(tree, {})))


def _wanted(node: CollectNode, results: Results, blobs: Blobs) -> Tree:
    plan, wanted = node.plan, node.stage
    artifacts = plan.artifact_trees(results.content)
    if wanted.first:
        return next(iter(artifacts.values()))
    if wanted.with_report:
        text = json_bytes(gather(plan, results).to_json(artifacts))
        blobs.write(digest := hashlib.sha256(text).hexdigest(), [text])
        artifacts[REPORT_ENDING] = {"": (digest, len(text))}
    everything: dict[str, tuple[str, int]] = {}
    for ending, tree in artifacts.items():
        everything |= nested(tree, plan.target.label.stem + ending)
    found = subtree(everything, wanted.path)
    if not found and f"{wanted.path}/" not in everything:
        message = f"{plan.label} publishes no build-out/{wanted.path}"
        raise BuildError(message, hint=did_you_mean(wanted.path, everything), code="missing_file")
    return found
