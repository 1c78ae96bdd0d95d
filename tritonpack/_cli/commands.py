"""One function per command: call the pipeline, show its result, return the exit code.

Each imports its own pipeline, so that no command pays for another's libraries.
"""

import dataclasses
import json
import os
from argparse import Namespace
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from .._errors import UsageError
from . import render
from .console import Console

_GITHUB_MATRIX_LIMIT = 256

T = TypeVar("T")


def _options(kind: type[T], arguments: Namespace) -> T:
    """Fill a class of options, and the classes within it, from the flags of the same names."""
    values: dict[str, Any] = {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if dataclasses.is_dataclass(field.default):
            values[field.name] = _options(type(field.default), arguments)
        elif field.name in arguments:
            values[field.name] = getattr(arguments, field.name)
    return kind(**values)


def _append(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def _set_github_outputs(**outputs: str) -> None:
    if not os.environ.get("GITHUB_OUTPUT"):
        raise UsageError("--github-output needs GITHUB_OUTPUT to name a file.", "Leave it out when running locally.")
    _append(Path(os.environ["GITHUB_OUTPUT"]), "".join(f"{name}={value}\n" for name, value in outputs.items()))


def build(arguments: Namespace, console: Console) -> int:
    """Make wheels, or with --dry-run show the plan."""
    from .._model.options import BuildOptions

    options = _options(BuildOptions, arguments)
    if arguments.dry_run:
        from .._pipeline.dry_run import dry_run

        planned = dry_run(options, console)
        console.show(planned, lambda: chain(render.dry_run(planned), render.fleet(planned.fleet)))
        errors, ok = planned.errors, True
    else:
        from .._pipeline.build import build

        report = build(options, console)
        console.show(report, lambda: chain(render.built(report), render.fleet(report.fleet)))
        console.annotate(render.job_annotations(report.wheels, []))
        errors, ok = report.errors, report.ok
    console.complain(render.failures(errors))
    return errors[0].exit_code if errors else int(not ok)


def verify(arguments: Namespace, console: Console) -> int:
    """Judge wheels, and write the reports that were asked for."""
    from .._system.folders import write_atomically
    from .._system.hashing import hashing_ahead

    for output in filter(None, (arguments.junit, arguments.html, arguments.summary)):
        if output.suffix == ".whl" or output.is_dir():
            raise UsageError(
                f"{output} is no place for a report.", "--junit, --html and --summary each take a file name."
            )
    with hashing_ahead(Path(arguments.targets[0])):
        from .._model.options import VerifyOptions
        from .._pipeline.verify import verify

        report = verify(arguments.targets, _options(VerifyOptions, arguments), console)
    summary = arguments.summary or os.environ.get("GITHUB_STEP_SUMMARY")
    if arguments.junit or arguments.html or summary:
        from . import reports

        if arguments.junit:
            write_atomically(arguments.junit, reports.junit(report))
        if arguments.html:
            write_atomically(arguments.html, reports.html(report))
        if summary:
            _append(Path(summary), reports.markdown(report))
    console.show(report, lambda: render.verified(report, arguments.verbose))
    console.annotate(render.job_annotations(report.wheels, report.checks))
    return int(not report.ok)


def diff(arguments: Namespace, console: Console) -> int:
    """Compare two wheels."""
    from .._pipeline.diff import diff

    difference = diff(arguments.old, arguments.new, console, arguments.index_url, arguments.offline)
    console.show(difference, lambda: render.difference(difference, arguments.verbose))
    return int(not difference.identical)


def matrix(arguments: Namespace, console: Console) -> int:
    """List what works with what."""
    import msgspec

    from .._pipeline.matrix import MatrixOptions, matrix

    found = matrix(_options(MatrixOptions, arguments), _GITHUB_MATRIX_LIMIT if arguments.github_output else None)
    if arguments.github_output:
        _set_github_outputs(matrix=json.dumps({"include": msgspec.to_builtins(found.include)}))
    console.show(found, lambda: render.matrix(found))
    return 0


def lock(arguments: Namespace, console: Console) -> int:
    """Pin the inputs."""
    from .._pipeline.lock import LockOptions, lock

    report = lock(_options(LockOptions, arguments), console)
    console.show(report, lambda: render.locked(report))
    return int(not report.ok)


def measure(arguments: Namespace, console: Console) -> int:
    """Measure recipes."""
    from .._pipeline.measure import MeasureOptions, measure

    report = measure(_options(MeasureOptions, arguments), console)
    console.show(report, lambda: render.measured(report))
    return int(not report.ok)


def resolve(arguments: Namespace, console: Console) -> int:
    """Print a ref's commit."""
    from .._model.options import RecipeChoice, SourceOptions
    from .._pipeline.lock import resolve

    resolved = resolve(_options(RecipeChoice, arguments), _options(SourceOptions, arguments))
    if arguments.github_output:
        _set_github_outputs(commit=resolved.commit, triton=resolved.triton)
    console.show(resolved, lambda: [resolved.commit])
    return 0


def index(arguments: Namespace, console: Console) -> int:
    """Add wheels to a site."""
    from .._pipeline.index import IndexOptions, index

    report = index(arguments.folder, arguments.out, _options(IndexOptions, arguments), console)
    console.show(report, lambda: render.indexed(report))
    return int(not report.ok)


def doctor(arguments: Namespace, console: Console) -> int:
    """Inspect an environment."""
    from .._diagnosis.doctor import doctor
    from .._model.options import EnvironmentChoice

    diagnosis = doctor(_options(EnvironmentChoice, arguments))
    console.show(diagnosis, lambda: render.diagnosis(diagnosis))
    return int(not diagnosis.ok)


def fix(arguments: Namespace, console: Console) -> int:
    """Mend an environment."""
    from .._diagnosis.doctor import Diagnosis
    from .._pipeline.fix import FixOptions, fix
    from .._pipeline.fix.plan import PlannedStep

    def confirm(found: Diagnosis, plan: Sequence[PlannedStep]) -> bool:
        console.complain(render.proposal(found, plan))
        return bool(arguments.yes) or console.ask("Go ahead?", "Add --yes to go ahead without being asked.")

    report = fix(_options(FixOptions, arguments), console, confirm)
    console.show(report, lambda: render.fixed(report, arguments.dry_run))
    return int(not report.ok)


def explain(arguments: Namespace, console: Console) -> int:
    """Find the causes in a log."""
    from .._pipeline.explain import explain_file

    explanation = explain_file(arguments.log, arguments.shell)
    console.show(explanation, lambda: render.explanation(explanation))
    return 0


def rebuild(arguments: Namespace, console: Console) -> int:
    """Assemble a wheel again and compare it."""
    from .._pipeline.rebuild import rebuild

    result = rebuild(arguments.wheel, arguments.core_wheel, arguments.index_url, arguments.offline, console)
    console.show(result, lambda: render.rebuilt(result))
    return int(not result.identical)


def cache(arguments: Namespace, console: Console) -> int:
    """List, prune or locate the cache."""
    from .._pipeline.cache import cache

    report = cache(arguments.action, arguments.days)
    console.show(report, lambda: render.cache(report, arguments.action, arguments.days))
    if report.in_use and arguments.action == "prune":
        console.warn("another tritonpack is running, so what it has used was kept")
    return 0
