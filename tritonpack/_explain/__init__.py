"""`explain`: find the known causes in a log, root cause first."""

import io
from typing import BinaryIO, Literal

import msgspec

from .._report.results import Finding
from .advice import Adviser
from .remedies.actions import Remedy
from .remedies.shells import Terminal, users_shell
from .rules import Rule
from .scan import LogScan, read


class Explanation(msgspec.Struct, kw_only=True):
    """The result of `explain`. `facts` are the versions, GPU and system that the log named."""

    schema: Literal[1] = 1
    findings: list[Finding]
    facts: dict[str, str]


def explain(log: BinaryIO, shell: str | None = None) -> Explanation:
    """Read a log once, and give its known causes, the root one first."""
    scan = read(log)
    adviser = Adviser(scan)
    facts = dict(scan.machine.facts)
    if "gpu" not in facts and adviser.gpu_model:
        facts["gpu_name"] = adviser.gpu_model.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
    if adviser.system:
        facts["system"] = adviser.system
    terminal = Terminal(users_shell(shell, adviser.system))
    findings = [_finding(rule, scan, adviser, terminal) for rule in scan.causes]
    return Explanation(findings=findings, facts=facts)


def _finding(rule: Rule, scan: LogScan, adviser: Adviser, terminal: Terminal) -> Finding:
    matched = scan.matches[rule]
    candidates = adviser.for_this_system(rule.candidates)
    finding = Finding(
        id=rule.id,
        line=matched.line,
        line_number=matched.line_number,
        count=matched.count,
        cause=adviser.filled(rule, rule.cause),
        fix=terminal.write(adviser.remedy(rule)),
        packaging=rule.packaging,
        candidates=[adviser.filled(rule, text) for text in candidates],
    )
    if scan.is_conjecture(rule):
        finding.cause = f"Nothing here shows that this line is Triton's. If it is: {finding.cause}"
        finding.packaging = None
    return finding


def local_remedy(log: str) -> Remedy:
    """The remedy for the first cause whose fix is the same in any environment. It may be empty."""
    scan = read(io.BytesIO(log.encode(errors="replace")))
    # The caller ran Triton or its torch, whether or not the output says so.
    scan.machine.signs.add("triton-at-work")
    return next((Adviser(scan).remedy(rule) for rule in scan.causes if rule.local), ())
