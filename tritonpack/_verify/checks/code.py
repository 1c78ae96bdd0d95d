"""The checks of a wheel's code: it is whole, its imports resolve, it suits its tag, and there is no stray file."""

import configparser
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from ..._catalog.catalog import Catalog
from ..._report.results import Check
from ..._scan.contents import Contents
from ..._text import listing
from ..._triton.code import Behaviour
from ..._triton.versions import Python
from ..._wheels.dist_info import installed_path
from .register import failed, passed, skipped, unless_any, warned

_LIBTRITON = re.compile(r"_C/libtriton(?:\.([\w-]+))?\.(?:so|pyd)")
_NAME_IN_LIBTRITON = re.compile(r"\w+\._C(\.libtriton.*)?")
_PYTHON_SUFFIX = re.compile(r"\.(?:cpython-|cp)(3\d+t?)")
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
_ENTRY_POINT = re.compile(r"(\w+(?:\.\w+)*) *(?:: *(\w+)(?:\.\w+)*)? *(?:\[.*\])?")
# `.data/data` is installed at the environment's root, from where a path can lead into site-packages.
_INTO_SITE_PACKAGES = re.compile(r"^[^/]+\.data/data/(.+/)?(site|dist)-packages/")
_RUNS_AT_START = re.compile(r"[^/]+\.(pth|start|egg-link)|(site|user)customize[./].*")
_MODULE = re.compile(r"(?P<name>(.+/)?\w+)(\.py|\.pyc|(\.[\w-]+)?\.(so|pyd))")
_PRIVATE = re.compile(
    r"(^|/)("
    r"\.(git|hg|svn|ssh|aws|azure|gnupg|docker|kube)/"
    r"|(\.(pypirc|netrc|npmrc|git-credentials|env(\.\w+)?|\w+_history)|_netrc|pip\.(conf|ini)|id_(rsa|dsa|ecdsa|ed25519))$"
    r")"
)
# The flags in a .pyc file's header that tell Python never to compare it with its source (PEP 552).
_FLAGS = slice(4, 8)
_UNCHECKED = b"\1\0\0\0"


def check_code(wheel: Contents, catalog: Catalog) -> Iterator[Check]:
    """Every check that reads Triton's Python files or its libtriton."""
    yield _check_start_up(wheel)
    yield _check_libtriton(wheel)
    yield _check_python(wheel)
    yield _check_syntax(wheel)
    yield _check_own_imports(wheel, catalog)
    yield _check_other_imports(wheel, catalog)
    yield from _check_entry_points(wheel)


def check_strays(wheel: Contents) -> Iterator[Check]:
    """The checks for files that a build left behind. They need no file list, so they hold for a fork too."""
    paths = {member: _INTO_SITE_PACKAGES.sub("", installed_path(member)) for member in wheel.files}
    at_start = [member for member, path in paths.items() if _RUNS_AT_START.fullmatch(path)]
    yield unless_any("payload.startup", at_start, "read whenever Python starts")
    yield unless_any("payload.shadowing", [*_rival_modules(paths), *_unchecked_bytecode(wheel)])
    yield unless_any("payload.private", [member for member in paths if _PRIVATE.search(member)])


def _check_start_up(wheel: Contents) -> Check:
    code = wheel.code
    if "__init__.py" not in code.paths:
        message = f"there is no {code.package}/__init__.py: this wheel holds no Triton"
        return failed("payload.code", message)
    if not code.vendors:
        return failed("payload.code", "this Triton has no backend for NVIDIA or for AMD")
    # A missing libtriton has a check of its own.
    missing = sorted(name for name in wheel.start_up.missing if not _is_in_missing_libtriton(wheel, name))
    if missing:
        return failed("payload.code", f"imported on start-up but missing: {listing(missing)}")
    if code.layout is None:
        return passed("payload.code", "this Triton is for AMD's GPUs alone")
    return passed("payload.code", f"this Triton looks for NVIDIA's files in {code.layout.root}/")


def _libtriton_path(wheel: Contents) -> str | None:
    """The path of libtriton in the package, if it is there."""
    libraries = [path for path in wheel.code.paths if _LIBTRITON.fullmatch(path)]
    return min(libraries, default=None)


def _is_in_missing_libtriton(wheel: Contents, name: str) -> bool:
    """Whether a name cannot be imported only because the wheel has no libtriton."""
    return _libtriton_path(wheel) is None and bool(_NAME_IN_LIBTRITON.fullmatch(name))


def _check_libtriton(wheel: Contents) -> Check:
    library = _libtriton_path(wheel) or "_C/libtriton.so"
    path = f"{wheel.code.package}/{library}"
    if path not in wheel.files:
        return failed("payload.core", f"{path} is missing or unreadable")
    binary = wheel.files[path].binary
    if binary is None or not binary.whole:
        return failed("payload.core", f"{path} is not a whole shared library")
    if problem := wheel.wrong_platform(binary):
        return failed("payload.core", f"{path} {problem}")
    return passed("payload.core", path)


def _check_python(wheel: Contents) -> Check:
    """Check that libtriton's file name, and any mark in its bytes, suit the Python of the tag."""
    check_id = "payload.python"
    path = _libtriton_path(wheel)
    facts = wheel.files.get(f"{wheel.code.package}/{path}")
    if path is None or facts is None:
        return skipped(check_id, "there is no libtriton to look at")
    python = wheel.target.python
    if python is None:
        return failed(check_id, f"the wheel's tag names no CPython, but {path} loads in one only")
    stable_abi = wheel.target.stable_abi
    promise = f"the wheel is tagged for Python {python}"
    if stable_abi:
        promise += " and newer"

    named = _python_in_file_name(path)
    if named is not None and (stable_abi or named != python):
        return failed(check_id, f"{promise}, but only Python {named} finds {path}")

    built = facts.built_for
    if built is None:
        if named is None:
            return skipped(check_id, "libtriton does not say which Python it is for")
        return passed(check_id, path)
    tag_is_too_new = built.newest is not None and (stable_abi or python.minor > built.newest)
    tag_is_too_old = python.minor < built.oldest
    if tag_is_too_new or tag_is_too_old:
        return failed(check_id, f"{promise}, but {path} was built for {built}")
    return passed(check_id, f"libtriton was built for {built}")


def _python_in_file_name(path: str) -> Python | None:
    suffix = _PYTHON_SUFFIX.search(path)
    if suffix is None:
        return None
    return Python.parse(suffix[1])


def _check_syntax(wheel: Contents) -> Check:
    broken = []
    for name, module in sorted(wheel.modules.items()):
        if module.syntax_error:
            broken.append(f"{name}: {module.syntax_error}")
    python = wheel.target.python
    running = Python.running()
    if broken and python is not None and python.minor > running.minor:
        message = f"Python {running} cannot parse {listing(broken, 3)}, which Python {python} may"
        hint = f"Run tritonpack under Python {python}, or use --check full."
        return warned("payload.syntax", message, hint)
    return unless_any("payload.syntax", broken)


def _check_own_imports(wheel: Contents, catalog: Catalog) -> Check:
    """Look for imports of Triton's own names that fail here, and not in upstream's wheel."""
    excused = catalog.known_dead_imports(wheel.triton_version)
    if not any(path.startswith(("profiler/", "_C/libproton")) for path in wheel.code.paths):
        excused.add("profiler")  # Upstream's build can leave the whole profiler out.
    missing = []
    for name, importer in sorted(wheel.imports.unresolved().items()):
        has_own_check = name in wheel.start_up.missing or _is_in_missing_libtriton(wheel, name)
        is_excused = name.removeprefix(f"{wheel.code.import_name}.") in excused
        if not (has_own_check or is_excused):
            missing.append(f"{name} (in {importer})")
    return unless_any("payload.imports", missing, "imported but missing")


def _check_other_imports(wheel: Contents, catalog: Catalog) -> Check:
    """Check that each other package that start-up imports is required or shipped."""
    shipped = {_top_level_name(member) for member in wheel.archive.files}
    undeclared = wheel.start_up.other_packages - wheel.requirements - shipped
    if not undeclared:
        return passed("wheel.imports")
    message = f"imported but not declared: {listing(sorted(undeclared))}"
    if undeclared <= catalog.known_undeclared(wheel.triton_version):
        return warned("wheel.imports", message)  # Upstream's wheel does not declare them either.
    return failed("wheel.imports", message)


def _top_level_name(member: str) -> str:
    """The name under which a member, or the package that holds it, is imported."""
    file_or_folder = installed_path(member).partition("/")[0]
    return file_or_folder.partition(".")[0]


def _check_entry_points(wheel: Contents) -> Iterator[Check]:
    try:
        groups = wheel.entry_points()
    except (configparser.Error, UnicodeDecodeError) as error:
        reason = " ".join(str(error).split())
        yield failed("wheel.entry-points", f"entry_points.txt cannot be read: {reason}")
        return
    problems = []
    for group in groups.sections():
        for name, target in groups.items(group):
            if problem := _entry_point_problem(wheel, group, target):
                problems.append(f"{name} = {target}: {problem}")
    yield unless_any("wheel.entry-points", problems)
    yield _check_backends(wheel)


def _check_backends(wheel: Contents) -> Check:
    if not wheel.code.has(Behaviour.FINDS_BACKENDS_BY_ENTRY_POINT):
        return skipped("payload.backend", "this Triton does not use entry points")
    unlisted = [vendor for vendor in wheel.code.vendors if not wheel.registers(vendor)]
    if not unlisted:
        return passed("payload.backend")
    names = listing(vendor.name.lower() for vendor in unlisted)
    message = f"entry_points.txt does not list under [{wheel.code.import_name}.backends]: {names}"
    main_vendor = wheel.code.vendors[0]
    if main_vendor in unlisted:
        return failed("payload.backend", message)
    # An unlisted AMD backend matters only if AMD GPUs are required, which `fit.gpu` checks.
    return warned("payload.backend", f"{message}, so the wheel supports none of AMD's GPUs")


def _entry_point_problem(wheel: Contents, group: str, target: str) -> str | None:
    found = _ENTRY_POINT.fullmatch(target)
    if found is None:
        return "that is not a module, with or without a name in it"
    module, name = found.groups()
    if group in _SCRIPT_GROUPS and name is None:
        return "a script must name the function to call"

    package = module.partition(".")[0]
    if package != wheel.code.import_name:
        if _ships(wheel, package) or package in wheel.requirements:
            return None
        return f"the wheel has no {package}"

    needed_names = []
    if group == f"{package}.backends":
        needed_names = ["compiler", "driver"]
    elif name is not None:
        needed_names = [name]
    if missing := wheel.imports.missing(module, needed_names):
        return f"there is no {missing[0]}"
    return None


def _ships(wheel: Contents, package: str) -> bool:
    """Whether the wheel installs a top-level package or module of this name."""
    prefixes = (f"{package}/", f"{package}.")
    return any(installed_path(member).startswith(prefixes) for member in wheel.archive.files)


def _rival_modules(paths: dict[str, str]) -> Iterator[str]:
    """Report files that share one module name: Python imports one of them and ignores the others."""
    by_module = defaultdict(list)
    for member, path in paths.items():
        found = _MODULE.fullmatch(path)
        if found and "__pycache__/" not in path:
            by_module[found["name"].removesuffix("/__init__")].append(member)
    for members in by_module.values():
        if len(members) > 1:
            yield f"{' and '.join(members)} are the same module"


def _unchecked_bytecode(wheel: Contents) -> Iterator[str]:
    for member in wheel.files:
        if member.endswith(".pyc") and posixpath.dirname(member).endswith("__pycache__"):
            head = next(wheel.archive.chunks(wheel.archive.files[member]), b"")
            if head[_FLAGS] == _UNCHECKED:
                yield f"{member} is run in place of its source, whatever that says"
