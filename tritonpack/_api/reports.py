"""`verify`'s result as files: JUnit, a GitHub step summary, and the page for sign-off."""

import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from .._model.catalog import Catalog
from .._model.report import Check, VerifyReport, WheelReport
from .._text import count, printable, qualified, size_text
from .._triton.features import feature_list
from .._wheels.tags import WheelTarget

_MARKUP = re.compile(r"[][<>&|`*~!@#$\\]|(?<!\w)_|:(?=//)")
_LEFT_OUT = {
    "static": "Nothing from the wheels was run: --check full compiles and calls kernels, and --check gpu runs them.",
    "full": "Kernels were called over a stand-in driver, and none ran on a GPU: --check gpu does that.",
    "gpu": "Kernels were launched on this machine's first GPU only.",
}


def conclusion(report: VerifyReport) -> str:
    """Say in one line how a verification ended."""
    passed = f"{sum(wheel.ok for wheel in report.wheels)} of {count(len(report.wheels), 'wheel')} passed"
    if any(check.status == "fail" for check in report.checks):
        passed += "; the release as a whole failed"
    return f"{'Passed' if report.ok else 'Failed'}: {passed}."


def scope(report: VerifyReport) -> str:
    """Say what the level of checking left out, or that what it promises was not done."""
    wanted = "gpu.launch" if report.level == "gpu" else "compile.kernel"
    unproven = [w for w in report.wheels if all(c.status == "skip" for c in w.checks if c.id == wanted)]
    if report.level != "static" and unproven:
        advice = ": --require-proof makes that a failure" if report.ok and report.level == "full" else ""
        return f"{wanted} did not run for {len(unproven)} of {count(len(report.wheels), 'wheel')}{advice}."
    return _LEFT_OUT[report.level]


def _groups(report: VerifyReport) -> Iterator[tuple[str, Sequence[Check]]]:
    if report.checks:
        yield "release", report.checks
    for wheel in report.wheels:
        yield wheel.file, wheel.checks


def junit(report: VerifyReport) -> bytes:
    """The report as JUnit XML, with a suite for each wheel."""

    def totals(checks: Sequence[Check]) -> dict[str, str]:
        statuses = [check.status for check in checks]
        return {
            "tests": str(len(checks)),
            "failures": str(statuses.count("fail")),
            "skipped": str(statuses.count("skip")),
        }

    every_check = [check for _, checks in _groups(report) for check in checks]
    root = ElementTree.Element("testsuites", totals(every_check), name="tritonpack verify")
    for name, checks in _groups(report):
        suite = ElementTree.SubElement(root, "testsuite", totals(checks), name=printable(name), errors="0")
        for check in checks:
            case = ElementTree.SubElement(suite, "testcase", classname=printable(name), name=check.id)
            message, advice = (printable(check.message), printable(f"Users see: {check.symptom}\nFix: {check.hint}"))
            if check.status == "fail":
                ElementTree.SubElement(case, "failure", message=message).text = advice
            elif check.status == "skip":
                ElementTree.SubElement(case, "skipped", message=message)
            elif check.status == "warn":
                ElementTree.SubElement(case, "system-out").text = f"warning: {message}\n{advice}"
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _row(*cells: object) -> str:
    """One row of a Markdown table. Whatever Markdown or HTML would act on is written as a character reference."""
    texts = (printable(" ".join(str(cell).split())) for cell in cells)
    return "| " + " | ".join(_MARKUP.sub(lambda found: f"&#{ord(found[0])};", text) for text in texts) + " |"


def markdown(report: VerifyReport) -> str:
    """The report as a GitHub step summary."""
    lines = [
        f"## {conclusion(report)}",
        "",
        scope(report),
        "",
        _row("Wheel", "Result", "Size", "ptxas", "Driver", "GPUs", "Loses"),
    ]
    lines.append("| --- " * 7 + "|")
    for wheel in report.wheels:
        facts = (
            size_text(wheel.size),
            wheel.tools.get("ptxas", ""),
            wheel.oldest_driver or "",
            qualified(" ".join(wheel.gpus + wheel.amd_gpus), wheel.estimated),
        )
        lines.append(_row(wheel.file, "pass" if wheel.ok else "FAIL", *facts, feature_list(wheel.losses)))
    problems = [
        (name, check) for name, checks in _groups(report) for check in checks if check.status in ("fail", "warn")
    ]
    if problems:
        lines += ["", _row("Where", "Check", "Result", "Problem", "Fix"), "| --- " * 5 + "|"]
        lines += [_row(name, check.id, check.status, check.message, check.hint) for name, check in problems]
    return "\n".join(lines) + "\n\n"


def html(report: VerifyReport) -> bytes:
    """The report as one self-contained page."""
    from .._html.pages import render

    names = {str(row.gpu): "".join(row.names[:1]) for row in Catalog().toolkit.gpus}
    names |= {gpu: "" for wheel in report.wheels for gpu in wheel.gpus if gpu not in names}
    labels = [_label(wheel) for wheel in report.wheels]
    return render(
        "report.html",
        report=report,
        conclusion=conclusion(report),
        scope=scope(report),
        gpus=list(names.items()),
        labels=labels,
        feature_list=feature_list,
    )


def _label(wheel: WheelReport) -> str:
    target = WheelTarget.of(wheel.file)
    return (
        f"{wheel.version} {target.python.tag} {target.platform.arch}" if wheel.version and target.python else wheel.file
    )
