"""What programs can depend on: flags, exit codes, check ids, JSON fields and the Python API.

It is read through the command line and `import tritonpack` alone, so the same code describes any release.
"""

import json
import os
import re
import subprocess
import venv
import zipfile
from pathlib import Path

TAG = "cp311-cp311-manylinux2014_x86_64"
PLAIN, SLIM = f"wheels/triton-9.1.0+cu118-{TAG}.whl", f"wheels/triton-9.1.0+cu128-{TAG}.whl"
STANDALONE = f"transformed/triton-9.1.0+cu121-{TAG}.whl"
MINIMAL = f"transformed/triton-9.1.0+cu128-{TAG}.whl"
CELL = "--triton 9.1.0 --python 3.11 --arch x86_64"
RUNS = (
    f"build {CELL} --cuda 11.8 13.0 --check static --out out",
    f"build {CELL} --cuda 12.8 --slim --debug-symbols --check static --out out",
    f"build {CELL} --cuda 12.8 --dry-run",
    "build --recipe long-form/triton-3.6.0.toml --python 3.11 --arch x86_64 --cuda 12.9 --from source --dry-run",
    "build --cuda banana",
    "verify wheels --triton 9.1.0 --torch 9.0.0",
    f"verify {PLAIN} --require-gpu sm_90 --max-driver 470",
    f"diff {PLAIN} {SLIM}",
    "matrix --triton 9.1.0",
    "lock --triton 9.1.0 --check",
    "resolve --triton 3.6.0",
    "index wheels --out new-site",
    "doctor --python env --gpu sm_80 --driver 470",
    "explain error.log",
    f"rebuild {PLAIN}",
    "cache list",
    f"build {CELL} --machine A100:470 --require-feature bf16 --minimal --check static --out fleet",
    "verify site --machine A100:535 --require-feature bf16",
    f"verify {STANDALONE} {MINIMAL}",
    "measure --triton 0.0",
    "fix --python env --machine A100:470 --dry-run",
    "fix --python env --undo",
)
DOCS = Path(__file__).parents[2] / "docs"
_DESCRIBE_API = """
import inspect, json, tritonpack
def describe(thing):
    if inspect.isfunction(thing):
        return [f"{p.name} {p.kind.name}" for p in inspect.signature(thing).parameters.values()]
    if isinstance(thing, type):
        thing = thing("message") if issubclass(thing, Exception) else thing
        return [name for name in dir(thing) if not name.startswith("_") and not hasattr(Exception, name)]
    return []
print(json.dumps({name: describe(getattr(tritonpack, name)) for name in tritonpack.__all__}))
"""


def environment(folder):
    """The variables that point tritonpack at a release's recipes, cache and index."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "TRITON"))}
    folders = {"TRITONPACK_RECIPES": "recipes", "TRITONPACK_CACHE_DIR": "cache", "PIP_INDEX_URL": "index"}
    return kept | {name: str(folder / each) for name, each in folders.items()} | {"PIP_CONFIG_FILE": os.devnull}


def describe(python, folder, runs=RUNS):
    """The surface of the tritonpack under `python`, as lists of facts. `folder` is a copy of a release's files."""

    def call(*args):
        return subprocess.run([python, *args], cwd=folder, env=environment(folder), capture_output=True, text=True)

    def usage(*command):
        return " ".join(call("-m", "tritonpack", *command, "--help").stdout.partition("\n\n")[0].split())

    Path(folder, "error.log").write_text("triton==3.1.0\nRuntimeError: Cannot find ptxas\n")
    venv.create(folder / "env", symlinks=True)
    _install(folder / PLAIN, next(folder.glob("env/lib/*/site-packages")))
    surface = {f"api {name}": facts for name, facts in json.loads(call("-c", _DESCRIBE_API).stdout).items()}
    for command in sorted({line.split()[0] for line in runs}):
        surface[f"flags of {command}"] = sorted(_flags(usage(command)))
    for line in runs:
        done = call("-m", "tritonpack", *line.split(), "--json")
        surface[line] = [f"exit {done.returncode}", *sorted(set(_fields(json.loads(done.stdout), "")))]
    return surface


def promised(folder):
    """The part of a release's captured surface that the manual shows. It gives `None` for any parameter's default."""
    shown = _names_in_the_manual()
    captured = json.loads(Path(folder, "surface.json").read_text())
    for subject, facts in captured.items():
        if subject.startswith("api "):
            captured[subject] = [" ".join(fact.split()[:2]) for fact in facts]
        else:
            captured[subject] = [fact for fact in facts if _json_fields_of(fact) <= shown]
    return captured


def _names_in_the_manual():
    """The words in its code spans, and the keys of its schemas."""
    spans = [span for page in DOCS.glob("*.md") for span in re.findall(r"`([^`\n]+)`", page.read_text())]
    keys = [key for schema in DOCS.glob("*.json") for key in re.findall(r'"(\w+)":', schema.read_text())]
    return {*re.findall(r"\w+", " ".join(spans)), *keys}


def _json_fields_of(fact):
    """The names in a fact's path, as in `.wheels[].file: str`. A flag or an exit code has none."""
    if not fact.startswith("."):
        return set()
    return set(re.findall(r"\w+", fact.split()[0]))


def _install(wheel, site):
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            os.chmod(archive.extract(member, site), member.external_attr >> 16 & 0o777)


def _flags(usage):
    """Each flag, whether it takes a value or several, and each of its choices."""
    for flag, value, more in re.findall(r"(--[\w-]+)( [^\s\[\]-][^\s\]]*)?( \[\S+ \.\.\.\])?", usage):
        yield f"{flag} takes {'a value' if value else 'nothing'}"
        if more:
            yield f"{flag} takes several"
    for choices in re.findall(r"\{(\S+)\}", usage):
        yield from (f"choice {choice}" for choice in choices.split(","))


def _fields(value, path):
    """The path and type of everything in a document, and the ids of its checks and findings."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path}: list"
        for item in value:
            yield from _fields(item, f"{path}[]")
    elif path.endswith((".id", ".schema")):
        yield f"{path} = {value}"
    else:
        yield f"{path}: {type(value).__name__}"
