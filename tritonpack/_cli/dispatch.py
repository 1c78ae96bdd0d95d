"""Finding the command. Only its own module is then imported, so that none pays for another's libraries."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from .._errors import UsageError
from .._text import suggestion
from .._version import __version__

# Each module's `run` does the work, shows the result and returns the exit code.
MODULES = {
    "build": "_build.command",
    "verify": "_verify.command",
    "rehearse": "_kernels.rehearse.command",
    "pack": "_kernels.pack.command",
    "diff": "_release.diff.command",
    "matrix": "_maintain.matrix",
    "lock": "_maintain.lock.command",
    "measure": "_maintain.measure.command",
    "resolve": "_maintain.resolve",
    "index": "_release.index.command",
    "doctor": "_repair.doctor.command",
    "fix": "_repair.fix.command",
    "explain": "_explain.command",
    "rebuild": "_release.rebuild",
    "cache": "_maintain.cache",
    "completion": "_cli.completion",
}

SUMMARIES = {
    "build": "make a wheel for a CUDA version, and prove it",
    "verify": "check any Triton wheel, or a folder or site as a release",
    "rehearse": "run your program or tests as each GPU would see them, with no GPU",
    "pack": "make a wheel of your program's kernels, ready compiled",
    "diff": "show what changed between two wheels, folders or sites, and what it costs users",
    "matrix": "show which Triton works with which CUDA version and GPU",
    "lock": "pin every input's hash in the manifests",
    "measure": "find which CUDA versions and GPUs a Triton works with, for its recipe",
    "resolve": "print the commit that a branch or tag names now",
    "index": "add verified wheels to a static site that pip installs from, withdraw them, or list them",
    "doctor": "find what is wrong with an installed Triton and torch",
    "fix": "repair an installed Triton, so that torch.compile works",
    "explain": "find the root cause in an error log",
    "rebuild": "assemble a wheel again from its record, and compare the bytes",
    "cache": "list, prune or locate the cache",
    "completion": "print a script with which your shell completes commands and flags",
}

EXAMPLES = {
    "build": "tritonpack build --torch 2.7.1+cu118",
    "verify": "tritonpack verify dist --check torch --require-gpu A100",
    "rehearse": 'tritonpack rehearse --gpu T4 "RTX 4090" H100 -- pytest tests',
    "pack": "tritonpack pack --name myapp-kernels --gpu A100 H100 -- python warm_up.py",
    "diff": "tritonpack diff last-night tonight --fail-on regression",
    "matrix": "tritonpack matrix --machine A100:470",
    "lock": "tritonpack lock --recipe my-fork.toml",
    "measure": "tritonpack measure --triton 3.6.0 --check",
    "resolve": "tritonpack resolve --ref main",
    "index": "tritonpack index dist --out site",
    "doctor": "tritonpack doctor --interpreter .venv",
    "fix": "tritonpack fix --dry-run",
    "explain": "tritonpack explain error.log",
    "rebuild": "tritonpack rebuild dist/triton-3.3.1+cu118-*.whl",
    "cache": "tritonpack cache prune --days 7",
    "completion": "tritonpack completion bash > ~/.local/share/bash-completion/completions/tritonpack",
}


_EPILOG = """start with:
  tritonpack build --cuda 11.8

Any flag can be set in ./pyproject.toml, under [tool.tritonpack.COMMAND].

exit codes:
  0 done   1 a check failed, or wheels differ   2 usage, a bad recipe, or a combination that cannot work
  3 a download failed   4 the source build failed   5 a needed program or GPU is missing"""


class Parser(argparse.ArgumentParser):
    """A parser that raises UsageError instead of printing and exiting."""

    example: str | None = None

    def error(self, message: str) -> NoReturn:
        hint = f"See `{self.prog} --help`."
        if self.example:
            hint = f"For example: {self.example}\n{hint}"
        raise UsageError(f"{message[0].upper()}{message[1:]}.", hint)


def own_args(argv: Sequence[str]) -> list[str]:
    """The arguments before the first `--`. The rest belong to the user's command."""
    if "--" in argv:
        return list(argv[: argv.index("--")])
    return list(argv)


def command_name(argv: list[str]) -> str:
    """The command that the arguments start with. `--help` and `--version` are answered here, and end the program."""
    if argv and argv[0] in SUMMARIES:
        return argv[0]
    parser = _top_parser()
    if not argv:
        parser.print_help()
    elif argv[0] == "undo":
        raise UsageError("There is no command 'undo'.", "Did you mean `fix --undo`?")
    elif not argv[0].startswith("-"):
        raise UsageError(f"There is no command {argv[0]!r}.", suggestion(argv[0], SUMMARIES))
    parser.parse_known_args(argv)
    raise UsageError(f"{argv[0]} stands before the command.", "Name the command first, and then its flags.")


def _top_parser() -> Parser:
    parser = Parser(
        prog="tritonpack",
        description="Build Triton wheels for any CUDA version, and prove that they compile kernels.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tritonpack {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, title="commands")
    for name, summary in SUMMARIES.items():
        commands.add_parser(name, help=summary)
    return parser
