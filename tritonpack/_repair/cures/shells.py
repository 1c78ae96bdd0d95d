"""Writing remedies as commands that can be pasted whole into the user's shell. Explanations are comments."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from ..._text import printable
from ..._triton.nvidia.versions import Cuda
from ..._triton.platform import WINDOWS, Platform
from ..._triton.versions import Python
from . import actions as a

_CACHE_VARIABLES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")


class Shell:
    """The syntax of sh, bash and zsh."""

    def quote(self, word: str) -> str:
        """A word that the shell takes as it is."""
        return shlex.quote(word)

    def command(self, *words: str) -> str:
        """A program and its arguments."""
        return " ".join(map(self.quote, words))

    def assign(self, name: str, expression: str) -> str:
        """Set a variable to something that is already quoted."""
        return f"export {name}={expression}"

    def unset(self, name: str) -> str:
        """Remove a variable."""
        return f"unset {name}"

    def add_to_path(self, name: str, folder: str, first: bool) -> str:
        """Add a folder to a list that may not be set."""
        return self.assign(name, f'{folder}"${{{name}:+:${name}}}"' if first else f'"${name}":{folder}')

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
        return word if shlex.quote(word) == word else "'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'"

    def assign(self, name: str, expression: str) -> str:
        return f"set -gx {name} {expression}"

    def unset(self, name: str) -> str:
        return f"set -e {name}"

    def add_to_path(self, name: str, folder: str, first: bool) -> str:
        return self.assign(f"--path {name}", f"{folder} ${name}" if first else f"${name} {folder}")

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
        return self.assign(name, f'{folder}:"${{{name}}}"' if first else f'"${{{name}}}":{folder}')

    def new_folder(self) -> str:
        return '"`mktemp -d -p /var/tmp`"'


class _PowerShell(Shell):
    def quote(self, word: str) -> str:
        # It takes typographic quotes for quotes too.
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"

    def command(self, *words: str) -> str:
        quoted = [
            word if re.fullmatch(r"(--?)?\w[\w.:/\\=+-]*", word, re.ASCII) else self.quote(word) for word in words
        ]
        return " ".join(quoted if quoted[0] == words[0] else ["&", *quoted])

    def assign(self, name: str, expression: str) -> str:
        return f"{self._variable(name)} = {expression}"

    def unset(self, name: str) -> str:
        return self.assign(name, "$null")

    def add_to_path(self, name: str, folder: str, first: bool) -> str:
        parts = [folder, "';'", self._variable(name)]
        return self.assign(name, " + ".join(parts if first else reversed(parts)))

    def new_folder(self) -> str:
        # Windows's paths end at 260 characters, of which Triton's own names take many.
        return '(mkdir "$env:SystemDrive\\tc$(Get-Random)").FullName'

    def make_folder(self, path: str) -> str:
        return self.command("mkdir", "-Force", path)

    def set_aside(self, path: str) -> str:
        return f"Move-Item -LiteralPath {self.quote(path)} -Destination {self.new_folder()}"

    @staticmethod
    def _variable(name: str) -> str:
        return f"$env:{name}" if name.isidentifier() else f"${{env:{name}}}"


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
    """Where commands will be pasted. `python` is the environment at fault, and `flags` describe it to `fix`.

    For a user who is `fixing`, whatever `fix` can do after a step of theirs is left to it.
    """

    shell: Shell
    tritonpack: Sequence[str] = ("tritonpack",)
    python: str = "python"
    has_pip: bool = True
    flags: Sequence[str] = ()
    fixing: bool = False

    def write(self, *ways: a.Cure) -> str:
        """The first way as commands, and each other as a comment."""
        lines = list(self._lines(ways[0])) if ways else []
        for way in ways[1:]:
            lines += ["# Or instead:", *(f"#   {part.removeprefix('# ')}" for part in _parts(self._lines(way)))]
        return "\n".join(lines)

    def _lines(self, way: a.Cure) -> Iterator[str]:
        last_manual = max((at for at, step in enumerate(way) if isinstance(step, a.Manual)), default=len(way))
        if self.fixing and any(isinstance(step, a.Automatic) for step in way[last_manual:]):
            way = (*way[: last_manual + 1], a.RunTritonpack(("fix",)))
        for step in way:
            if isinstance(step, a.Note):
                yield from (f"# {line}" for line in printable(step.text).splitlines())
            else:
                yield from self._automatic(step) if isinstance(step, a.Automatic) else self._manual(step)

    def _automatic(self, step: a.Automatic) -> Iterator[str]:
        match step:
            case a.MakeExecutable(path):
                yield self.shell.command("chmod", "+x", path)
            case a.SetAside(paths):
                yield from map(self.shell.set_aside, paths)
            case a.InstallPackage(name):
                yield self._pip("install", name)
            case a.InstallPublished():
                yield from self._replace(step, f"{step.name}=={step.version}")
            case a.InstallBuilt(core="recipe"):
                yield from self._build_and_install(step)
            case _:
                yield self.shell.command(*self.tritonpack, "fix", *self.flags)

    def _manual(self, step: a.Action) -> Iterator[str]:
        shell = self.shell
        match step:
            case a.Run(words):
                yield shell.command(*words)
            case a.RunTritonpack(words):
                yield shell.command(*self.tritonpack, *words, *(self.flags if words[0] in ("doctor", "fix") else ()))
            case a.SetVariable(name, value):
                yield shell.assign(name, shell.quote(value))
            case a.UnsetVariable(name):
                can_name = name.isidentifier() or isinstance(shell, _PowerShell)
                yield shell.unset(name) if can_name else f"# Start Python without {name} in its environment."
            case a.AddToPath(name, folder, first):
                yield shell.add_to_path(name, shell.quote(folder), first)
            case a.MoveCaches():
                yield from (shell.assign(name, shell.new_folder()) for name in _CACHE_VARIABLES)
            case a.Pip(verb, words):
                yield self._pip(verb, *words)
            case a.InstallTorch():
                yield from self._install_torch(step)

    def _pip(self, verb: str, *words: str) -> str:
        if not self.has_pip:
            return self.shell.command("uv", "pip", verb, "--python", self.python, *words)
        return self.shell.command(self.python, "-m", "pip", verb, *(["-y"] if verb == "uninstall" else []), *words)

    def _replace(self, wheel: a.InstallTriton, *words: str) -> Iterator[str]:
        if wheel.replacing:
            yield self._pip("uninstall", *wheel.replacing)
        yield self._pip("install", "--force-reinstall", "--no-deps", *words)

    def _build_and_install(self, wheel: a.InstallBuilt) -> Iterator[str]:
        label = Cuda.parse(wheel.cuda).label
        flags, name = [*wheel.recipe, "--cuda", wheel.cuda], [label]
        if wheel.system == WINDOWS:
            flags += ["--os", WINDOWS]
        if wheel.python:
            flags += ["--python", wheel.python]
            name.append(Python.parse(wheel.python).tag)
        if wheel.trimming:
            flags.append(f"--{wheel.trimming}")
            name.append(wheel.trimming)
        if wheel.standalone:
            flags.append("--standalone")
            name.append("standalone")
        out = f"dist/{'-'.join(name)}"
        yield self.shell.command(*self.tritonpack, "build", *flags, "--out", out)
        yield from self._replace(wheel, "--no-index", "--find-links", out, f"{wheel.name}=={wheel.version}+{label}")

    def _install_torch(self, torch: a.InstallTorch) -> Iterator[str]:
        requirement = f"torch=={torch.version}"
        if torch.backend is None:
            yield self._pip("install", "--force-reinstall", requirement)
            return
        # uv knows where PyTorch keeps each build.
        if self.has_pip:
            yield self._pip("install", "uv")
        uv = (self.python, "-m", "uv") if self.has_pip else ("uv",)
        choice = ("--torch-backend", torch.backend, "--reinstall-package", "torch")
        yield self.shell.command(*uv, "pip", "install", "--python", self.python, *choice, requirement)


def _parts(lines: Iterator[str]) -> Iterator[str]:
    """Every line, even one that lies inside a quoted word."""
    return (part for line in lines for part in line.splitlines())
