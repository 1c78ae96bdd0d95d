"""Writing remedies as commands that can be pasted whole into a shell. Explanations are comments."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from ..._text import printable
from ..._triton.platform import WINDOWS, Platform
from ..._triton.versions import Cuda, Python
from . import actions

_CACHE_VARIABLES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")


class Shell:
    """The syntax of sh, bash and zsh."""

    def quote(self, word: str) -> str:
        """A word that the shell takes as it is."""
        return shlex.quote(word)

    def command(self, *argv: str) -> str:
        """A program and its arguments."""
        return " ".join(map(self.quote, argv))

    def assign(self, name: str, expression: str) -> str:
        """Set a variable to something that is already quoted."""
        return f"export {name}={expression}"

    def can_name(self, variable: str) -> bool:
        """Whether a command can name this variable. One of Triton's has a hyphen, and one a dot."""
        return variable.isidentifier()

    def unset(self, name: str) -> str:
        """Remove a variable."""
        return f"unset {name}"

    def add_to_path(self, name: str, folder: str, first: bool) -> str:
        """Add a folder to a list that may not be set."""
        if first:
            return self.assign(name, f'{folder}"${{{name}:+:${name}}}"')
        return self.assign(name, f'"${name}":{folder}')

    def new_folder(self) -> str:
        """An expression for a new folder. /var/tmp is local, and less often noexec than /tmp."""
        return '"$(mktemp -d -p /var/tmp)"'

    def make_folder(self, path: str) -> str:
        """Make a folder, unless it is there."""
        return self.command("mkdir", "-p", path)

    def set_aside(self, path: str) -> str:
        """Move something into a new folder."""
        return f"mv {self.quote(path)} {self.new_folder()}"


class _Fish(Shell):
    def quote(self, word: str) -> str:
        if shlex.quote(word) == word:
            return word
        escaped = word.replace("\\", "\\\\").replace("'", "\\'")
        return f"'{escaped}'"

    def assign(self, name: str, expression: str) -> str:
        return f"set -gx {name} {expression}"

    def unset(self, name: str) -> str:
        return f"set -e {name}"

    def add_to_path(self, name: str, folder: str, first: bool) -> str:
        if first:
            return self.assign(f"--path {name}", f"{folder} ${name}")
        return self.assign(f"--path {name}", f"${name} {folder}")

    def new_folder(self) -> str:
        return "(mktemp -d -p /var/tmp)"


class _Csh(Shell):
    def quote(self, word: str) -> str:
        return shlex.quote(word).replace("!", "\\!").replace("\n", "\\\n")

    def assign(self, name: str, expression: str) -> str:
        return f"setenv {name} {expression}"

    def unset(self, name: str) -> str:
        return f"unsetenv {name}"

    def add_to_path(self, name: str, folder: str, first: bool) -> str:
        if name not in os.environ:
            return self.assign(name, folder)
        if first:
            return self.assign(name, f'{folder}:"${{{name}}}"')
        return self.assign(name, f'"${{{name}}}":{folder}')

    def new_folder(self) -> str:
        return '"`mktemp -d -p /var/tmp`"'


class _PowerShell(Shell):
    def quote(self, word: str) -> str:
        # PowerShell treats typographic quotes as quotes too.
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"

    def command(self, *argv: str) -> str:
        quoted = [self._quote_if_needed(word) for word in argv]
        if quoted[0] != argv[0]:
            quoted.insert(0, "&")  # Without this, a quoted program is only a string.
        return " ".join(quoted)

    def can_name(self, variable: str) -> bool:
        return True

    def assign(self, name: str, expression: str) -> str:
        return f"{self._variable(name)} = {expression}"

    def unset(self, name: str) -> str:
        return self.assign(name, "$null")

    def add_to_path(self, name: str, folder: str, first: bool) -> str:
        parts = [folder, "';'", self._variable(name)]
        if not first:
            parts.reverse()
        return self.assign(name, " + ".join(parts))

    def new_folder(self) -> str:
        # Windows's paths end at 260 characters, of which Triton's own names take many.
        return '(mkdir "$env:SystemDrive\\tc$(Get-Random)").FullName'

    def make_folder(self, path: str) -> str:
        return self.command("mkdir", "-Force", path)

    def set_aside(self, path: str) -> str:
        return f"Move-Item -LiteralPath {self.quote(path)} -Destination {self.new_folder()}"

    def _quote_if_needed(self, word: str) -> str:
        if re.fullmatch(r"(--?)?\w[\w.:/\\=+-]*", word, re.ASCII):
            return word
        return self.quote(word)

    @staticmethod
    def _variable(name: str) -> str:
        if name.isidentifier():
            return f"$env:{name}"
        return f"${{env:{name}}}"


SHELLS = {"sh": Shell(), "fish": _Fish(), "csh": _Csh(), "powershell": _PowerShell()}
_ALIASES = {"tcsh": "csh", "pwsh": "powershell"}


def users_shell(named: str | None = None, system: str | None = None) -> Shell:
    """The shell that was named, else that of the `system` at fault, else the user's own."""
    if named is None and (system or Platform.running().system) == WINDOWS:
        named = "powershell"
    name = named or PurePath(os.environ.get("SHELL", "")).name
    return SHELLS.get(_ALIASES.get(name, name), SHELLS["sh"])


@dataclass(frozen=True)
class Terminal:
    """Where commands will be pasted.

    `python` is the environment at fault, and `flags` describe it to `doctor` and `fix`.
    For a user who is `fixing`, whatever `fix` can do after a step of theirs is left to it.
    """

    shell: Shell
    tritonpack: Sequence[str] = ("tritonpack",)
    python: str = "python"
    has_pip: bool = True
    flags: Sequence[str] = ()
    fixing: bool = False

    def write(self, *remedies: actions.Remedy) -> str:
        """The first remedy as commands, and each other as a comment."""
        if not remedies:
            return ""
        lines = list(self._lines(remedies[0]))
        for alternative in remedies[1:]:
            lines.append("# Or instead:")
            lines += _commented_out(self._lines(alternative))
        return "\n".join(lines)

    def _lines(self, remedy: actions.Remedy) -> Iterator[str]:
        if self.fixing:
            remedy = _leaving_the_rest_to_fix(remedy)
        for step in remedy:
            if isinstance(step, actions.Note):
                yield from (f"# {line}" for line in printable(step.text).splitlines())
            elif isinstance(step, actions.Automatic):
                yield from self._automatic(step)
            else:
                yield from self._manual(step)

    def _automatic(self, step: actions.Automatic) -> Iterator[str]:
        match step:
            case actions.MakeExecutable(path):
                yield self.shell.command("chmod", "+x", path)
            case actions.SetAside(paths):
                yield from map(self.shell.set_aside, paths)
            case actions.InstallPackage(name):
                yield self._pip("install", name)
            case actions.InstallPublished():
                yield from self._replace_triton(step, f"{step.name}=={step.version}")
            case actions.InstallBuilt(base="recipe"):
                yield from self._build_and_install(step)
            case _:
                # `build` has no flags for any other base wheel.
                yield self._tritonpack("fix")

    def _manual(self, step: actions.Action) -> Iterator[str]:
        shell = self.shell
        match step:
            case actions.Run(argv):
                yield shell.command(*argv)
            case actions.RunTritonpack(argv):
                yield self._tritonpack(*argv)
            case actions.SetVariable(name, value):
                yield shell.assign(name, shell.quote(value))
            case actions.UnsetVariable(name) if shell.can_name(name):
                yield shell.unset(name)
            case actions.UnsetVariable(name):
                yield f"# Start Python without {name} in its environment."
            case actions.AddToPath(name, folder, first):
                yield shell.add_to_path(name, shell.quote(folder), first)
            case actions.MoveCaches():
                yield from (shell.assign(name, shell.new_folder()) for name in _CACHE_VARIABLES)
            case actions.Pip(verb, argv):
                yield self._pip(verb, *argv)
            case actions.InstallTorch():
                yield from self._install_torch(step)

    def _tritonpack(self, command: str, *argv: str) -> str:
        if command in ("doctor", "fix"):
            argv = (*argv, *self.flags)
        return self.shell.command(*self.tritonpack, command, *argv)

    def _pip(self, verb: str, *argv: str) -> str:
        if not self.has_pip:
            return self.shell.command("uv", "pip", verb, "--python", self.python, *argv)
        if verb == "uninstall":
            argv = ("-y", *argv)
        return self.shell.command(self.python, "-m", "pip", verb, *argv)

    def _replace_triton(self, wheel: actions.InstallTriton, *argv: str) -> Iterator[str]:
        if wheel.replacing:
            yield self._pip("uninstall", *wheel.replacing)
        yield self._pip("install", "--force-reinstall", "--no-deps", *argv)

    def _build_and_install(self, wheel: actions.InstallBuilt) -> Iterator[str]:
        label = Cuda.parse(wheel.cuda).label
        flags = [*wheel.recipe, "--cuda", wheel.cuda]
        name_parts = [label]
        if wheel.system == WINDOWS:
            flags += ["--os", WINDOWS]
        if wheel.python:
            flags += ["--python", wheel.python]
            name_parts.append(Python.parse(wheel.python).tag)
        if wheel.trimming:
            flags.append(f"--{wheel.trimming}")
            name_parts.append(wheel.trimming)
        if wheel.standalone:
            flags.append("--standalone")
            name_parts.append("standalone")
        folder = f"dist/{'-'.join(name_parts)}"
        requirement = f"{wheel.name}=={wheel.version}+{label}"
        yield self._tritonpack("build", *flags, "--out", folder)
        yield from self._replace_triton(wheel, "--no-index", "--find-links", folder, requirement)

    def _install_torch(self, torch: actions.InstallTorch) -> Iterator[str]:
        requirement = f"torch=={torch.version}"
        if torch.backend is None:
            yield self._pip("install", "--force-reinstall", requirement)
            return
        # uv knows where PyTorch keeps each build.
        uv = ["uv"]
        if self.has_pip:
            yield self._pip("install", "uv")
            uv = [self.python, "-m", "uv"]
        build = ("--torch-backend", torch.backend, "--reinstall-package", "torch")
        yield self.shell.command(*uv, "pip", "install", "--python", self.python, *build, requirement)


def _leaving_the_rest_to_fix(remedy: actions.Remedy) -> actions.Remedy:
    """Put one run of `fix` in place of the automatic steps that follow the last manual step."""
    manual = [index for index, step in enumerate(remedy) if isinstance(step, actions.Manual)]
    if not manual:
        return remedy
    end = manual[-1] + 1
    if not actions.is_automatic(remedy[end:]):
        return remedy
    return (*remedy[:end], actions.RUN_FIX)


def _commented_out(commands: Iterator[str]) -> Iterator[str]:
    for command in commands:
        # A quoted word may hold a line break, and the line after it must not run either.
        for line in command.splitlines():
            yield f"#   {line.removeprefix('# ')}"
