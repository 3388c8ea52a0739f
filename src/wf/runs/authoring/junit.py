"""The results of `wf test` as JUnit XML, which CI systems display."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from xml.etree import ElementTree

if TYPE_CHECKING:
    from wf.records.authoring_documents import FixtureResult

_NOT_IN_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def junit_xml(results: Sequence[FixtureResult]) -> bytes:
    totals = {
        "tests": str(len(results)),
        "failures": str(sum(not each["passed"] for each in results)),
        "time": _seconds(sum(each["duration_ms"] for each in results)),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="wf test")
    for result in results:
        about = {"classname": result["workflow"] or "wf", "name": result["file"], "file": result["file"]}
        case = ElementTree.SubElement(suite, "testcase", about, time=_seconds(result["duration_ms"]))
        if problems := result["problems"]:
            ElementTree.SubElement(case, "failure", message=problems[0].partition("\n")[0]).text = "\n".join(problems)
        if result["warnings"]:
            ElementTree.SubElement(case, "system-err").text = "\n".join(result["warnings"])
    ElementTree.indent(root)
    text = re.sub(_NOT_IN_XML, "\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def _seconds(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.3f}"
