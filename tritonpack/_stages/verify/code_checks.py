"""The checks of a wheel's own code: that it is whole, that its imports lead somewhere, and that it suits its tag."""

import configparser
import re
from collections.abc import Iterator

from ..._model.catalog import Catalog
from ..._model.checks import failed, passed, skipped, unless_any, warned
from ..._model.report import Check
from ..._text import listing
from ..._triton.code import Behaviour
from ..._triton.versions import Python
from ..._wheels.dist_info import installed_path
from .contents import Contents

_CORE = re.compile(r"_C/libtriton(?:\.([\w-]+))?\.(?:so|pyd)")
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
_ENTRY_POINT = re.compile(r"(\w+(?:\.\w+)*) *(?:: *(\w+)(?:\.\w+)*)? *(?:\[.*\])?")


def check_code(wheel: Contents, catalog: Catalog) -> Iterator[Check]:
    """Every check that reads Triton's Python files or its core."""
    yield _check_start_up(wheel)
    yield _check_core(wheel)
    yield _check_python(wheel)
    yield _check_syntax(wheel)
    yield _check_own_imports(wheel, catalog)
    yield _check_other_imports(wheel, catalog)
    yield from _check_entry_points(wheel)


def _check_start_up(wheel: Contents) -> Check:
    code = wheel.code
    if "__init__.py" not in code.paths:
        return failed("payload.code", f"there is no {code.package}/__init__.py: this wheel holds no Triton")
    if not code.vendors:
        return failed("payload.code", "this Triton has no backend for NVIDIA or for AMD")
    # A missing core has a check of its own.
    if missing := sorted(name for name in wheel.start_up[0] if not _is_in_lost_core(wheel, name)):
        return failed("payload.code", f"imported on start-up but missing: {listing(missing)}")
    if code.layout is None:
        return passed("payload.code", "it is for AMD's GPUs alone")
    return passed("payload.code", f"it looks for NVIDIA's files in {code.layout.root}/")


def _core_path(wheel: Contents) -> str | None:
    return min(filter(_CORE.fullmatch, wheel.code.paths), default=None)


def _is_in_lost_core(wheel: Contents, name: str) -> bool:
    return _core_path(wheel) is None and bool(re.fullmatch(r"\w+\._C(\.libtriton.*)?", name))


def _check_core(wheel: Contents) -> Check:
    path = f"{wheel.code.package}/{_core_path(wheel) or '_C/libtriton.so'}"
    if path not in wheel.files:
        return failed("payload.core", f"{path} is missing or unreadable")
    binary = wheel.files[path].binary
    if binary is None or not binary.whole:
        return failed("payload.core", f"{path} is not a whole shared library")
    if problem := wheel.wrong_platform(binary):
        return failed("payload.core", f"{path} {problem}")
    return passed("payload.core", path)


def _check_python(wheel: Contents) -> Check:
    """Hold the core's file name, and any mark in its bytes, against the Python that the tag promises."""
    check_id, path = "payload.python", _core_path(wheel)
    facts, (python, stable_abi, _) = wheel.files.get(f"{wheel.code.package}/{path}"), wheel.target
    if path is None or facts is None:
        return skipped(check_id, "there is no core to look at")
    if python is None:
        return failed(check_id, f"its tag names no CPython, but {path} loads in one only")
    promised = f"Python {python} and newer" if stable_abi else f"Python {python}"
    suffix = re.search(r"\.(?:cpython-|cp)(3\d+t?)", path)
    if suffix and (stable_abi or Python.parse(suffix[1]) != python):
        return failed(check_id, f"it is tagged for {promised}, but only Python {Python.parse(suffix[1])} finds {path}")
    if (built := facts.built_for) is None:
        return passed(check_id, path) if suffix else skipped(check_id, "the core does not say which Python it is for")
    too_new = built.newest is not None and (stable_abi or python.minor > built.newest)
    if too_new or python.minor < built.oldest:
        return failed(check_id, f"it is tagged for {promised}, but {path} was built for {built}")
    return passed(check_id, f"the core was built for {built}")


def _check_syntax(wheel: Contents) -> Check:
    broken = [f"{name}: {module.syntax_error}" for name, module in sorted(wheel.modules.items()) if module.syntax_error]
    python = wheel.target.python
    if broken and python is not None and python.minor > Python.running().minor:
        message = f"Python {Python.running()} cannot parse {listing(broken, 3)}, which Python {python} may"
        return warned("payload.syntax", message, f"Run tritonpack under Python {python}, or use --check full.")
    return unless_any("payload.syntax", broken)


def _check_own_imports(wheel: Contents, catalog: Catalog) -> Check:
    """Those that fail on start-up have a check of their own, and those that fail upstream too are no news."""
    package, known = wheel.code.import_name, catalog.known_dead_imports(wheel.version)
    if not any(path.startswith(("profiler/", "_C/libproton")) for path in wheel.code.paths):
        known.add("profiler")  # Upstream's build can leave it out whole.
    missing = [
        f"{name} (in {path})"
        for name, path in sorted(wheel.imports.unresolved().items())
        if name not in wheel.start_up[0] and not _is_in_lost_core(wheel, name)
        if name.removeprefix(f"{package}.") not in known
    ]
    return unless_any("payload.imports", missing, "imported but missing")


def _check_other_imports(wheel: Contents, catalog: Catalog) -> Check:
    shipped = {installed_path(name).partition("/")[0].partition(".")[0] for name in wheel.archive.files}
    undeclared = wheel.start_up[1] - wheel.requirements - shipped
    if not undeclared:
        return passed("wheel.imports")
    as_upstream = undeclared <= catalog.known_undeclared(wheel.version)
    return (warned if as_upstream else failed)(
        "wheel.imports", f"imported but not declared: {listing(sorted(undeclared))}"
    )


def _check_entry_points(wheel: Contents) -> Iterator[Check]:
    try:
        groups = wheel.entry_points()
    except (configparser.Error, UnicodeDecodeError) as error:
        yield failed("wheel.entry-points", f"entry_points.txt cannot be read: {' '.join(str(error).split())}")
        return
    problems = [
        f"{name} = {target}: {problem}"
        for group in groups.sections()
        for name, target in groups.items(group)
        if (problem := _entry_point_problem(wheel, group, target))
    ]
    yield unless_any("wheel.entry-points", problems)
    if not wheel.code.has(Behaviour.FINDS_BACKENDS_BY_ENTRY_POINT):
        yield skipped("payload.backend", "this Triton does not use entry points")
        return
    yield _check_backends(wheel)


def _check_backends(wheel: Contents) -> Check:
    unlisted = [vendor for vendor in wheel.code.vendors if not wheel.registers(vendor)]
    if not unlisted:
        return passed("payload.backend")
    names = listing(vendor.name.lower() for vendor in unlisted)
    message = f"entry_points.txt does not list under [{wheel.code.import_name}.backends]: {names}"
    if wheel.code.vendors[0] in unlisted:
        return failed("payload.backend", message)
    # A backend for AMD that is merely carried harms only those who were promised it, which `fit.gpu` judges.
    return warned("payload.backend", f"{message}, so it serves none of AMD's GPUs")


def _entry_point_problem(wheel: Contents, group: str, target: str) -> str | None:
    found = _ENTRY_POINT.fullmatch(target)
    if found is None:
        return "that is not a module, with or without a name in it"
    module, name = found.groups()
    if group in _SCRIPT_GROUPS and name is None:
        return "a script must name the function to call"
    top = module.partition(".")[0]
    if top != wheel.code.import_name:
        shipped = any(installed_path(member).startswith((f"{top}/", f"{top}.")) for member in wheel.archive.files)
        return None if shipped or top in wheel.requirements else f"the wheel has no {top}"
    is_backend = group == f"{top}.backends"
    missing = wheel.imports.missing(module, ("compiler", "driver") if is_backend else filter(None, [name]))
    return f"there is no {missing[0]}" if missing else None
