"""`--junit`: one test case for each target."""

from __future__ import annotations

from collections import Counter

from modelbuild import BuildResult, TargetResult, printable
from modelbuild_ci.outcome import error_text, verdict_text

MARKER = '<testsuites name="modelbuild"'


def junit(result: BuildResult) -> str:
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    milliseconds = Counter[str]()
    for stage in result.stages:
        # A stage that several targets share counts once.
        milliseconds.update(dict.fromkeys(stage.targets, round(1000 * stage.seconds / len(stage.targets))))
    statuses = Counter(target.status for target in result.targets)
    totals = {
        "tests": str(len(result.targets)),
        "failures": str(statuses["failed"]),
        "errors": "0",
        "skipped": str(statuses["skipped"]),
        "time": f"{milliseconds.total() / 1000:.3f}",
    }
    root = Element("testsuites", {"name": "modelbuild", **totals})
    suite = SubElement(root, "testsuite", {"name": "modelbuild", **totals})
    for target in result.targets:
        label, time = printable(target.label), f"{milliseconds[target.label] / 1000:.3f}"
        case = SubElement(suite, "testcase", name=label, classname=label.rpartition(":")[0], time=time)
        if error := target.error:
            message = printable(error.message.partition("\n")[0])
            SubElement(case, "failure", message=message, type=error.code).text = printable(error_text(error))
        elif target.status == "skipped":
            SubElement(case, "skipped", message="another target failed first")
        if said := _said(target):
            SubElement(case, "system-out").text = printable(said)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _said(target: TargetResult) -> str:
    lines = [str(path.relative_to(target.root)) for path in target.outputs]
    lines += [f"check {verdict}"] if (verdict := verdict_text(target)) else []
    return "\n".join([*lines, *(f"warning: {text}" for text in target.warnings)])
