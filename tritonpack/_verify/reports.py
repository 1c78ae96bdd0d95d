"""`verify`'s result as files: JUnit, a GitHub step summary, and the page for sign-off."""

from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from .._catalog.catalog import Catalog
from .._kernels.pack.command import pack_summary
from .._report.markup import markdown_table, markdown_text, xml_document
from .._report.results import Check, all_passed
from .._text import count, printable, qualified, size_text
from .._triton.features import feature_list
from .._wheels.tags import WheelTarget
from .checks.register import NOT_SELECTED
from .results import VerifyReport, WheelReport, title_among

_PROOF_AT = {"full": "compile.kernel", "gpu": "gpu.launch"}
_LEFT_OUT = {
    "static": "Nothing from the wheels was run: --check full compiles and calls kernels, and --check gpu runs them.",
    "full": "Kernels were called over a stand-in driver, and none ran on a GPU: --check gpu does that.",
    "gpu": "Kernels were launched on this machine's first GPU only.",
}
_PACKS_ARE_NOT_RUN = "Nothing in a pack is run: `tritonpack doctor` says whether an installed one can serve."


def conclusion(report: VerifyReport) -> str:
    """Say in one line how a verification ended."""
    passed = sum(wheel.ok for wheel in report.wheels)
    tally = f"{passed} of {count(len(report.wheels), 'wheel')} passed"
    if not all_passed(report.checks):
        tally += "; the release as a whole failed"
    if report.ok:
        return f"Passed: {tally}."
    return f"Failed: {tally}."


def scope(report: VerifyReport) -> str:
    """Say what the level of checking left out, or that what it promises was not done."""
    tritons = [wheel for wheel in report.wheels if not _is_pack(wheel)]
    if report.wheels and not tritons:
        return _PACKS_ARE_NOT_RUN
    if report.level == "static":
        return _LEFT_OUT["static"]
    proof_id = _PROOF_AT[report.level]
    proofs = [check for wheel in tritons for check in wheel.checks if check.id == proof_id]
    not_run = [check for check in proofs if check.status == "skip"]
    if not not_run:
        return _LEFT_OUT[report.level]
    if all(check.message == NOT_SELECTED for check in not_run):
        return f"Only the checks that --select and --ignore leave were judged, and {proof_id} is not among them."
    warning = f"{proof_id} did not run for {len(not_run)} of {count(len(tritons), 'wheel')}"
    if report.ok and report.level == "full":
        warning += ": --require-proof makes that a failure"
    return f"{warning}."


def _is_pack(wheel: WheelReport) -> bool:
    """Whether it was judged as a pack. One whose record cannot be read has no `pack`."""
    return any(check.id == "pack.record" for check in wheel.checks)


def _what_packs_hold(report: VerifyReport) -> dict[str, list[str]]:
    return {wheel.file: list(pack_summary(wheel.pack)) for wheel in report.wheels if wheel.pack}


def _groups(report: VerifyReport) -> Iterator[tuple[str, Sequence[Check]]]:
    if report.checks:
        yield "release", report.checks
    for wheel in report.wheels:
        yield title_among(wheel, report.wheels), wheel.checks


def junit(report: VerifyReport) -> bytes:
    """The report as JUnit XML, with a suite for each wheel."""
    every_check = [check for _, checks in _groups(report) for check in checks]
    root = ElementTree.Element("testsuites", _totals(every_check), name="tritonpack verify")
    packs = _what_packs_hold(report)
    for name, checks in _groups(report):
        suite = ElementTree.SubElement(root, "testsuite", _totals(checks), name=printable(name), errors="0")
        suite.extend(_test_case(check, name) for check in checks)
        if name in packs:
            ElementTree.SubElement(suite, "system-out").text = printable("\n".join(packs[name]))
    return xml_document(root)


def _totals(checks: Sequence[Check]) -> dict[str, str]:
    statuses = [check.status for check in checks]
    return {
        "tests": str(len(checks)),
        "failures": str(statuses.count("fail")),
        "skipped": str(statuses.count("skip")),
    }


def _test_case(check: Check, suite_name: str) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname=printable(suite_name), name=check.id)
    message = printable(check.message)
    advice = printable(f"Users see: {check.symptom}\nFix: {check.hint}")
    if check.status == "fail":
        ElementTree.SubElement(case, "failure", message=message).text = advice
    elif check.status == "skip":
        ElementTree.SubElement(case, "skipped", message=message)
    elif check.status == "warn":
        ElementTree.SubElement(case, "system-out").text = f"warning: {message}\n{advice}"
    return case


def markdown(report: VerifyReport) -> str:
    """The report as a GitHub step summary."""
    lines = [f"## {conclusion(report)}", "", scope(report), ""]
    heading = ["Wheel", "Result", "Size", "ptxas", "Driver", "GPUs", "Lacks"]
    lines += markdown_table(heading, [_wheel_row(wheel, report) for wheel in report.wheels])
    for name, holds in _what_packs_hold(report).items():
        lines += ["", f"{markdown_text(name)} is a pack:", ""]
        lines += [f"- {markdown_text(line)}" for line in holds]
    problems = []
    for name, checks in _groups(report):
        for check in checks:
            if check.status in ("fail", "warn"):
                problems.append([name, check.id, check.status, check.message, check.hint])
    if problems:
        lines += ["", *markdown_table(["Where", "Check", "Result", "Problem", "Fix"], problems)]
    return "\n".join(lines) + "\n\n"


def _wheel_row(wheel: WheelReport, report: VerifyReport) -> list[str]:
    return [
        title_among(wheel, report.wheels),
        "pass" if wheel.ok else "FAIL",
        size_text(wheel.size),
        wheel.tools.get("ptxas", ""),
        wheel.oldest_driver or "",
        qualified(" ".join(wheel.gpus + wheel.amd_gpus), wheel.estimated),
        feature_list(wheel.losses),
    ]


def html(report: VerifyReport) -> bytes:
    """The report as one self-contained page."""
    from .._report.pages import render  # jinja2 would slow every run that writes no page.

    products = {str(row.gpu): "".join(row.names[:1]) for row in Catalog().toolkit.gpus}
    for wheel in report.wheels:
        for gpu in wheel.gpus:
            products.setdefault(gpu, "")
    return render(
        "report.html",
        report=report,
        conclusion=conclusion(report),
        scope=scope(report),
        gpus=list(products.items()),
        labels=[_label(wheel, report) for wheel in report.wheels],
        titles=[title_among(wheel, report.wheels) for wheel in report.wheels],
        packs=_what_packs_hold(report),
        feature_list=feature_list,
    )


def _label(wheel: WheelReport, report: VerifyReport) -> str:
    folder = title_among(wheel, report.wheels).removesuffix(wheel.file)
    target = WheelTarget.of(wheel.file)
    if wheel.pack and target.python:
        return f"{wheel.pack.name} {wheel.pack.version} {target.python.tag} {target.platform.arch}"
    if wheel.version and target.python:
        return f"{folder}{wheel.version} {target.python.tag} {target.platform.arch}"
    return wheel.file
