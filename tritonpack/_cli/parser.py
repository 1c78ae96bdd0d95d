"""The command line's grammar. It imports nothing heavy, so that `--help` is instant."""

import argparse
import re
from pathlib import Path
from typing import Any, NoReturn

from .._errors import UsageError
from .._text import suggestion
from .._version import __version__

_EXIT_CODES = """exit codes:
  0 done   1 a check failed, or wheels differ   2 usage, a bad recipe, or a pair that cannot work
  3 a download failed   4 the source build failed   5 a needed program or GPU is missing"""
_STRAY_WORD_HINT = "Give each value after its flag, and several with commas, as in --cuda 11.8,12.8."
_SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}.", f"See `{self.prog} --help`.")


def parse(argv: list[str]) -> argparse.Namespace:
    """Read the arguments, suggesting the right word for a misspelt command or flag."""
    parser = _Parser(
        prog="tritonpack",
        description="Build Triton wheels for any CUDA line, and prove that they compile kernels.",
        epilog=f"start with:\n  tritonpack build --cuda 11.8\n\n{_EXIT_CODES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tritonpack {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, title="commands")
    for add_arguments in (
        _build,
        _verify,
        _diff,
        _matrix,
        _lock,
        _measure,
        _resolve,
        _index,
        _doctor,
        _fix,
        _explain,
        _rebuild,
        _cache,
    ):
        summary = str(add_arguments.__doc__)
        command = subparsers.add_parser(
            add_arguments.__name__[1:], help=summary, description=summary, allow_abbrev=False
        )
        if command.prog.split()[-1] in argv:  # The others' flags would only slow the start.
            add_arguments(command)
            command.add_argument("--json", action="store_true", help="print one JSON document; progress goes to stderr")
    if not argv:
        parser.print_help()
    elif not argv[0].startswith("-") and argv[0] not in subparsers.choices:
        hint = "Did you mean `fix --undo`?" if argv[0] == "undo" else suggestion(argv[0], subparsers.choices)
        raise UsageError(f"There is no command {argv[0]!r}.", hint)
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        flags = re.findall(r"--[\w-]+", subparsers.choices[arguments.command].format_usage())
        hint = suggestion(unknown[0].split("=")[0], flags) if unknown[0].startswith("-") else _STRAY_WORD_HINT
        raise UsageError(f"{arguments.command} does not take {' '.join(unknown)}.", hint)
    return arguments


def _size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmg]i?)?b?", text.strip().lower(), re.ASCII)
    if not found or not float(found[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 100MB")
    return max(1, int(float(found[1]) * _SIZE_UNITS[found[2] or ""]))


def _count(text: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text.strip(), re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _positive(text: str) -> int:
    if _count(text) == 0:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def _many(
    parser: "argparse._ActionsContainer", flag: str, metavar: str, help: str, greedy: bool = True, **more: Any
) -> None:
    """A flag that may repeat. Unless positional arguments could follow, it also takes several values at once."""
    if greedy:
        parser.add_argument(flag, metavar=metavar, help=help, default=[], action="extend", nargs="+", **more)
    else:
        parser.add_argument(
            flag, metavar=metavar, help=f"{help}; repeat it or use commas", default=[], action="append", **more
        )


def _recipe(
    parser: argparse.ArgumentParser, torch_help: str = "the Triton that this torch pins", greedy: bool = True
) -> None:
    parser.add_argument("--triton", metavar="VERSION", help="a built-in recipe, such as 3.3.1")
    _many(parser, "--torch", "VERSION", torch_help, greedy)
    parser.add_argument("--recipe", metavar="FILE", type=Path, help="a recipe of your own")
    parser.add_argument("--os", dest="system", metavar="linux|windows", help="default: the running system")


def _cells(parser: argparse.ArgumentParser, greedy: bool = True) -> None:
    _many(parser, "--cuda", "LINE", "CUDA lines, such as 11.8 or cu118", greedy)
    _many(parser, "--python", "VERSION", "Python versions, such as 3.11 or 3.13t", greedy)
    _many(parser, "--arch", "CPU", "x86_64 or aarch64", greedy)


def _machine(parser: argparse.ArgumentParser, purpose: str) -> None:
    _many(parser, "--gpu", "GPU", f"{purpose}: a GPU, such as sm_90 or H100")
    _many(parser, "--driver", "VERSION", f"{purpose}: a driver, such as 470; of several, the oldest counts")


def _check(parser: argparse.ArgumentParser, default: str) -> None:
    levels = "static runs nothing from the wheel, full also calls kernels over a stand-in driver, gpu on a real one"
    parser.add_argument("--check", choices=("static", "full", "gpu"), help=f"{levels} (default: {default})")


def _feature(parser: argparse.ArgumentParser, purpose: str, greedy: bool = True) -> None:
    _many(parser, "--require-feature", "NAME", f"{purpose} this feature, such as fp8 or tma", greedy, dest="feature")


def _limits(parser: argparse.ArgumentParser, greedy: bool = True) -> None:
    _feature(parser, "fail unless each GPU has", greedy)
    parser.add_argument(
        "--kernels",
        metavar="PATH",
        type=Path,
        default=[],
        action="extend",
        nargs="+" if greedy else 1,
        help="also compile your own kernels for each GPU: a script that launches them, or a Triton cache folder",
    )
    parser.add_argument(
        "--interpreter",
        metavar="PYTHON",
        help="the Python for the proof and --kernels: native, for Windows (under Wine) or for aarch64 (under QEMU)",
    )
    parser.add_argument("--max-size", metavar="SIZE", type=_size, help="the size budget, such as 100MB (default: 1GB)")
    parser.add_argument("--require-proof", action="store_true", help="fail, not skip, if the wheel cannot run here")
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=_positive, help="when a compile counts as hung (default: 300)"
    )


def _network(parser: argparse.ArgumentParser, offline: bool = True) -> None:
    parser.add_argument("--index-url", metavar="URL", help="the package index (default: pip's)")
    if offline:
        parser.add_argument("--offline", action="store_true", help="fail on a cache miss instead of downloading")


def _revision(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--commit", metavar="SHA", help="another commit than the recipe's, as a nightly")
    parser.add_argument("--ref", metavar="BRANCH", help="a branch or tag; with --commit it is only recorded")
    parser.add_argument("--repository", metavar="URL", help="another git repository than the recipe's")


def _build(parser: argparse.ArgumentParser) -> None:
    """make a wheel for a CUDA line, and prove it"""
    _cells(parser)
    parser.add_argument(
        "--all",
        dest="everything",
        action="store_true",
        help="every line, Python and CPU that the flags above leave open",
    )
    _recipe(parser)
    parser.add_argument("--from", dest="core", metavar="release|source|WHEEL", help="the core (default: release)")
    _machine(parser, "for --cuda auto")
    _many(parser, "--machine", "GPU:DRIVER", "build the fewest wheels for these, such as V100:470", dest="fleet")
    parser.add_argument("--slim", action="store_true", help="drop debug information and static archives")
    parser.add_argument("--minimal", action="store_true", help="--slim, and drop all that NVIDIA's kernels never use")
    parser.add_argument(
        "--standalone", action="store_true", help="make a wheel that needs no C compiler, only a driver"
    )
    parser.add_argument(
        "--debug-symbols", action="store_true", help="with --slim, write the symbols to a separate file"
    )
    parser.add_argument(
        "--no-launch-fallback",
        dest="launch_fallback",
        action="store_false",
        help="do not edit Triton 3.4 to 3.6 to launch on CUDA 11 drivers",
    )
    _many(
        parser,
        "--require-gpu",
        "GPU",
        "fail unless these are served; also the GPUs for --require-feature and --kernels",
    )
    parser.add_argument("--name", help="the distribution name, such as pytorch-triton")
    parser.add_argument("--build-number", metavar="N", type=_count, help="a build tag, to republish a version")
    _check(parser, "full")
    _limits(parser)
    parser.add_argument("--out", metavar="FOLDER", type=Path, default=Path("dist"), help="default: dist")
    _network(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the plan and stop")
    source = parser.add_argument_group("building from source (each implies --from source)")
    _revision(source)
    source.add_argument("--checkout", metavar="FOLDER", type=Path, help="a local working tree, as it is")
    source.add_argument("--image", help="another container image than the recipe's")
    source.add_argument("--engine", choices=("docker", "podman"), help="default: the first that answers")
    source.add_argument(
        "--preflight", action="store_true", default=None, help="enter the image, configure, compile one file, and stop"
    )
    source.add_argument("--jobs", metavar="N", type=_positive, help="compile jobs (default: as many as memory allows)")


def _verify(parser: argparse.ArgumentParser) -> None:
    """judge any Triton wheel, or a folder or site as a release"""
    parser.add_argument("targets", metavar="WHEEL|FOLDER|SITE|URL|REQUIREMENT", nargs="+")
    _check(parser, "static")
    _limits(parser, greedy=False)
    _network(parser)
    parser.add_argument(
        "--require-gpu",
        dest="gpu",
        metavar="GPU",
        default=[],
        action="append",
        help="fail unless it is served, such as sm_89 or gfx942",
    )
    _many(parser, "--max-driver", "VERSION", "fail if it needs a newer driver than this", greedy=False, dest="driver")
    _many(parser, "--machine", "GPU:DRIVER", "fail unless some wheel serves each of these", greedy=False, dest="fleet")
    _recipe(parser, "fail unless each torch's pin is met, and each wheel meets one", greedy=False)
    _cells(parser, greedy=False)
    parser.add_argument(
        "--from", dest="core", choices=("release", "source"), help="which of the recipe's sets to expect"
    )
    _many(parser, "--select", "ID", "only these checks, by id, prefix or glob", greedy=False)
    _many(parser, "--ignore", "ID", "not these checks", greedy=False)
    parser.add_argument("--verbose", "-v", action="store_true", help="list passed and skipped checks too")
    parser.add_argument("--junit", metavar="FILE", type=Path, help="write a JUnit report")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write a self-contained page for sign-off")
    parser.add_argument("--summary", metavar="FILE", type=Path, help="append Markdown (default: $GITHUB_STEP_SUMMARY)")


def _diff(parser: argparse.ArgumentParser) -> None:
    """show what changed between two wheels"""
    parser.add_argument("old", metavar="OLD", help="a wheel, its URL, or a requirement such as triton==3.6.0")
    parser.add_argument("new", metavar="NEW")
    _network(parser)
    parser.add_argument("--verbose", "-v", action="store_true", help="list every file")


def _github_output(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--github-output", action="store_true", help=f"also append {what} to $GITHUB_OUTPUT")


def _matrix(parser: argparse.ArgumentParser) -> None:
    """show which Triton works with which CUDA line and GPU"""
    _cells(parser)
    _recipe(parser)
    parser.add_argument("--from", dest="core", choices=("release", "source"), help="whose Pythons and CPUs to list")
    _machine(parser, "only pairs that suit")
    _feature(parser, "only pairs that have")
    _github_output(parser, "`matrix`, one job per core and at most 256,")


def _lock(parser: argparse.ArgumentParser) -> None:
    """pin every input's hash in the manifests"""
    _recipe(parser)
    _many(parser, "--cuda", "LINE", "CUDA lines to lock")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 on drift")
    parser.add_argument(
        "--source", dest="with_source", action="store_true", help="also download and pin LLVM and other source inputs"
    )
    _revision(parser)
    parser.add_argument("--checkout", metavar="FOLDER", type=Path, help="pin what this working tree asks for")
    _network(parser, offline=False)


def _measure(parser: argparse.ArgumentParser) -> None:
    """find which CUDA lines and GPUs a Triton works with, for its recipe"""
    _recipe(parser)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if the recipe differs")
    parser.add_argument("--interpreter", metavar="PYTHON", help="measure the wheel that this Python loads")
    _many(parser, "--feature", "NAME", "try only these features, or none, which is quicker")
    _network(parser)


def _resolve(parser: argparse.ArgumentParser) -> None:
    """print the commit that a branch or tag names now"""
    _recipe(parser)
    _revision(parser)
    _github_output(parser, "`commit` and `triton`")


def _index(parser: argparse.ArgumentParser) -> None:
    """add verified wheels to a static site that pip installs from"""
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--out", metavar="SITE", type=Path, required=True)
    _check(parser, "static")
    parser.set_defaults(check="static")
    parser.add_argument("--keep", metavar="N", type=_positive, help="keep only the last N nightlies of each line")
    parser.add_argument("--site-url", metavar="URL", help="the site's address, for the landing page's commands")
    parser.add_argument("--base-url", metavar="URL", help="link to the wheels there instead of copying them")
    parser.add_argument("--sidecars", action="store_true", help="with --base-url, write .metadata files to upload too")


def _shell(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shell", choices=("sh", "fish", "csh", "powershell"), help="write commands for this one")


def _environment(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--python", dest="interpreter", metavar="INTERPRETER", help="default: the active environment's")
    _machine(parser, purpose)
    parser.add_argument("--machine", dest="pair", metavar="GPU:DRIVER", help="both at once, such as V100:470")
    _shell(parser)


def _doctor(parser: argparse.ArgumentParser) -> None:
    """find what is wrong with an installed Triton and torch"""
    _environment(parser, "ask about another machine")


def _fix(parser: argparse.ArgumentParser) -> None:
    """mend an installed Triton, so that torch.compile works"""
    _environment(parser, "mend it for another machine")
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask before changing anything")
    parser.add_argument("--dry-run", action="store_true", help="show the plan and stop")
    parser.add_argument("--undo", action="store_true", help="restore every byte that the last fix changed")
    parser.add_argument(
        "--user", action="store_true", help="install in your user site, which other Pythons of this version also import"
    )
    _network(parser)


def _explain(parser: argparse.ArgumentParser) -> None:
    """find the root cause in an error log"""
    parser.add_argument("log", metavar="FILE|-", nargs="?", help="default: standard input, if that is not a terminal")
    _shell(parser)


def _rebuild(parser: argparse.ArgumentParser) -> None:
    """assemble a wheel again from its record, and compare the bytes"""
    parser.add_argument("wheel", metavar="WHEEL", type=Path)
    parser.add_argument(
        "--from", dest="core_wheel", metavar="WHEEL", type=Path, help="its core, if that is unpublished"
    )
    _network(parser)


def _cache(parser: argparse.ArgumentParser) -> None:
    """list, prune or locate the cache"""
    parser.add_argument("action", choices=("list", "prune", "path"))
    parser.add_argument(
        "--days", metavar="N", type=_count, default=30, help="prune what was not used for N days (default: 30)"
    )
    parser.add_argument("--all", dest="days", action="store_const", const=0, help="prune everything")
