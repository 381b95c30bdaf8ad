"""Reads the JUnit XML of pytest and cmocka, and writes an entry for a failed boot."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
CAUSE_LIMIT = 300


@dataclass
class Results:
    passed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # Those of `skipped` whose reason does not start with "expected:".
    surprises: list[str] = field(default_factory=list)


def _suites(path: Path) -> list[ElementTree.Element]:
    # cmocka writes a root element for each group, and copies any byte into its messages.
    text = re.sub(r"<\?xml .*?\?>", "", path.read_text(encoding="utf-8", errors="replace"))
    return list(ElementTree.fromstring(f"<all>{NOT_XML.sub('?', text)}</all>").iter("testsuite"))


def _cause(fault: ElementTree.Element) -> str:
    """On one line. pytest and a failed boot give a message, and cmocka only text."""
    return " ".join((fault.get("message") or fault.text or "no cause given").split())[:CAUSE_LIMIT]


def read_results(path: Path) -> Results:
    """A file that a crash cut short, or left empty, counts as one failure."""
    try:
        suites = _suites(path)
    except ElementTree.ParseError as error:
        return Results(failed=[f"unreadable XML ({error})"])
    if not suites:
        return Results(failed=["no test suite in the file"])
    results = Results()
    for suite in suites:
        failed_before = len(results.failed)
        for case in suite.findall("testcase"):
            name = f"{case.get('classname') or suite.get('name')}.{case.get('name')}"
            if faults := case.findall("failure") + case.findall("error"):
                results.failed.append(f"{name}: {_cause(faults[0])}")
            elif (skip := case.find("skipped")) is not None:
                results.skipped.append(name)
                if not skip.get("message", "").startswith("expected:"):
                    results.surprises.append(name)
            else:
                results.passed.append(name)
        # cmocka records a group's failed setup only in these totals.
        declared = any(suite.get(total, "0") != "0" for total in ("failures", "errors"))
        if declared and len(results.failed) == failed_before:
            results.failed.append(f"{suite.get('name')} (outside any test)")
    return results


def add_failure(path: Path, name: str, cause: str, detail: str) -> None:
    """Adds a failed test to the file, and keeps whatever results it already holds."""
    root = ElementTree.Element("testsuites")
    try:
        root.extend(_suites(path))
    except (FileNotFoundError, ElementTree.ParseError):
        pass
    suite = ElementTree.SubElement(root, "testsuite", name="guest", tests="1", failures="1")
    case = ElementTree.SubElement(suite, "testcase", classname="guest", name=name)
    failure = ElementTree.SubElement(case, "failure", message=NOT_XML.sub("?", cause))
    failure.text = NOT_XML.sub("?", detail)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
