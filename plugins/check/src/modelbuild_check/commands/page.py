"""The page of `build compare --html`: one file, with no script, that loads nothing."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from importlib.resources import files

from modelbuild import StageRun, size_text
from modelbuild_check.commands.markup import POLICY, Markup, element
from modelbuild_check.commands.plots import Axis, Bar, Point, bars, scatter
from modelbuild_check.commands.rows import FIGURES, HEADER, Row, duration_text
from modelbuild_formats import counted

_HEAD = f"""<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
"""
_MOST_LAYERS = 40
#: Where a logarithmic axis shows an exact result.
_LEAST_ERROR = 1e-9


def page(rows: Sequence[Row], stages: Sequence[StageRun]) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    title = f"{counted(len(rows), 'target')} compared"
    head = element("head", Markup(_HEAD), element("title", title), element("style", Markup(style)))
    sections = [*_table(rows), *_trade_offs(rows), *_layers(rows), *_repairs(rows), *_timeline(stages)]
    return "<!doctype html>\n" + element(
        "html", head, element("body", element("h1", title), *sections), lang="en"
    )


def _table(rows: Sequence[Row]) -> Iterator[Markup]:
    def line(tag: str, cells: Sequence[str], verdict: str = "") -> Markup:
        kinds = ["name", *("figure" for _ in FIGURES), verdict]
        return element(
            "tr", *(element(tag, cell, class_=kind) for cell, kind in zip(cells, kinds, strict=True))
        )

    lines = [line("th", HEADER), *(line("td", row.cells(), _kind(row)) for row in rows)]
    yield element("div", element("table", *lines), class_="scrolls")
    yield _aside(
        "Error is the largest difference from the source, over its output's largest magnitude. "
        "Latency is the median of one call on the machine that wrote this page."
    )
    for row in rows:
        if row.note:
            yield element("p", element("b", row.label), f": {row.note}", class_=f"note {_kind(row)}")


def _trade_offs(rows: Sequence[Row]) -> Iterator[Markup]:
    for metric in dict.fromkeys(row.metric for row in rows if row.metric):
        scored = [
            _point(row, row.accuracy) for row in rows if row.metric == metric and row.accuracy is not None
        ]
        if scored:
            text = (lambda value: f"{100 * value:.4g}%") if metric == "accuracy" else "{:.4g}".format
            yield element("h2", f"Size against {metric}")
            yield scatter(scored, _sizes(scored), Axis.covering([point.y for point in scored], metric, text))
    if errors := [_point(row, max(row.error, _LEAST_ERROR)) for row in rows if row.error is not None]:
        yield element("h2", "Size against error")
        if any(point.y == _LEAST_ERROR for point in errors):
            yield _aside(f"An error under {_LEAST_ERROR:g} is drawn at that height.")
        yield scatter(
            errors, _sizes(errors), Axis.powers(10, [point.y for point in errors], "error", "{:g}".format)
        )


def _layers(rows: Sequence[Row]) -> Iterator[Markup]:
    measured = {
        row.label: [layer for layer in row.layers if math.isfinite(layer["error"] or 0)] for row in rows
    }
    if any(measured.values()):
        yield element("h2", "Error per layer")
    for label, layers in measured.items():
        if not layers:
            continue
        errors = [layer["error"] or 0 for layer in layers]
        worst = sorted(sorted(range(len(layers)), key=lambda index: -errors[index])[:_MOST_LAYERS])
        yield element("h3", label)
        if len(worst) < len(layers):
            yield _aside(f"The {len(worst)} of {len(layers)} layers that lose most, in the model's order.")
        drawn = [
            Bar(layers[index]["name"], 0, errors[index], "plain", f"{errors[index]:.2g}") for index in worst
        ]
        yield bars(drawn, Axis.covering([0, max(errors) or 1], "relative error", "{:.3g}".format))


def _repairs(rows: Sequence[Row]) -> Iterator[Markup]:
    yield element("h2", "Repairs")
    lines = [
        element("tr", *(element("td", text) for text in (row.label, repair["name"], repair["message"])))
        for row in rows
        for repair in row.repairs
    ]
    yield element("table", *lines) if lines else _aside("No target needed one.")


def _timeline(stages: Sequence[StageRun]) -> Iterator[Markup]:
    owners: dict[StageRun, list[str]] = {}
    for stage in sorted(stages, key=lambda stage: stage.start):
        # Stages that turned out to be equal ran once.
        if stage.status in ("ran", "failed"):
            owners.setdefault(dataclasses.replace(stage, targets=()), []).extend(stage.targets)
    ran = [dataclasses.replace(stage, targets=tuple(targets)) for stage, targets in owners.items()]
    cached = sum(stage.status in ("cached", "remote") for stage in stages)
    yield element("h2", "Stage timeline")
    yield _aside(f"{counted(len(ran), 'stage')} ran, and {cached} came from a cache.")
    if ran:
        drawn = [_stage_bar(stage) for stage in ran]
        yield bars(drawn, Axis.covering([0, max(bar.end for bar in drawn)], "seconds", "{:g}".format))


def _stage_bar(stage: StageRun) -> Bar:
    owner = stage.targets[0] if len(stage.targets) == 1 else f"({counted(len(stage.targets), 'target')})"
    kind = "failed" if stage.status == "failed" else "plain"
    return Bar(
        f"{stage.name} {owner}", stage.start, stage.start + stage.seconds, kind, duration_text(stage.seconds)
    )


def _point(row: Row, height: float) -> Point:
    return Point(row.label, row.size or 1, height, _kind(row))


def _sizes(points: Sequence[Point]) -> Axis:
    return Axis.powers(2, [point.x for point in points], "size", size_text)


def _kind(row: Row) -> str:
    return {"passed": "passed", "failed": "failed", "not built": "failed"}.get(row.verdict, "unsure")


def _aside(text: str) -> Markup:
    return element("p", text, class_="aside")
