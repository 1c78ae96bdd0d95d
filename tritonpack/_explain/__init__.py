"""`explain`: find the known causes in a log, root cause first."""

import io
from typing import BinaryIO, Literal

import msgspec

from .._report.results import Finding
from .remedies.actions import Remedy
from .remedies.shells import Terminal, users_shell
from .rules import Rule
from .scan import Reading, read
from .steps import Adviser


class Explanation(msgspec.Struct, kw_only=True):
    """The result of `explain`. `facts` are the versions, GPU and system that the log named."""

    schema: Literal[1] = 1
    findings: list[Finding]
    facts: dict[str, str]


def explain(log: BinaryIO, shell: str | None = None) -> Explanation:
    """Read a log once, and give its known causes, the root one first."""
    reading = read(log)
    adviser = Adviser(reading)
    facts = dict(reading.machine.facts)
    if "gpu" not in facts and adviser.product:
        facts["gpu_name"] = adviser.product.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
    if adviser.system:
        facts["system"] = adviser.system
    terminal = Terminal(users_shell(shell, adviser.system))
    findings = [_finding(rule, reading, adviser, terminal) for rule in reading.causes]
    return Explanation(findings=findings, facts=facts)


def _finding(rule: Rule, reading: Reading, adviser: Adviser, terminal: Terminal) -> Finding:
    sighting = reading.sightings[rule]
    candidates = adviser.for_this_system(rule.candidates)
    finding = Finding(
        id=rule.id,
        line=sighting.line,
        line_number=sighting.line_number,
        count=sighting.count,
        cause=adviser.filled(rule, rule.cause),
        fix=terminal.write(adviser.remedy(rule)),
        packaging=rule.packaging,
        candidates=[adviser.filled(rule, text) for text in candidates],
    )
    if reading.is_conjecture(rule):
        finding.cause = f"Nothing here shows that this line is Triton's. If it is: {finding.cause}"
        finding.packaging = None
    return finding


def local_remedy(log: str) -> Remedy:
    """The cure for the first cause that is mended alike in any environment. It may be empty."""
    reading = read(io.BytesIO(log.encode(errors="replace")))
    # The caller ran Triton or its torch, whether or not the output says so.
    reading.machine.signs.add("triton-at-work")
    for rule in reading.causes:
        if rule.local:
            return Adviser(reading).remedy(rule)
    return ()
