"""A suite's results as JUnit XML, which CI servers show. It keeps to the schema of Jenkins xUnit, junit-10.xsd."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from xml.etree import ElementTree

if TYPE_CHECKING:
    from emu.cases.results import Outcome, Results

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(results: Results) -> str:
    """What makes the run fail is a `failure` here. Otherwise an unsupported case is `skipped`."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=f"{results.op} on {results.chip}")
    for case in results.cases:
        classname = ".".join(filter(None, (results.op, results.chip, case.group)))
        _describe(ElementTree.SubElement(suite, "testcase", name=case.name, classname=classname), case, results.strict)
    for element in (root, suite):
        element.attrib |= {
            "tests": str(len(suite)),
            "failures": str(len(suite.findall("testcase/failure"))),
            "errors": "0",
        }
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_XML.sub("\ufffd", text) + "\n"


def _describe(element: ElementTree.Element, case: Outcome, strict: bool) -> None:
    if case.status != "passed" or case.slower:
        message = case.slowdown if case.slower else case.reason or ""
        tag = "skipped" if case.status == "unsupported" and not strict else "failure"
        ElementTree.SubElement(element, tag, message=message).text = f"{message}\n{case.command}"
    if case.cycles is not None:
        figures = f"cycles={case.cycles}\nbandwidth_gbps={case.bandwidth_gbps}"
        ElementTree.SubElement(element, "system-out").text = figures
