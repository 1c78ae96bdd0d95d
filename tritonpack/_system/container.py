"""Running cibuildwheel. The engine is called directly only for images, and to clean up."""

import configparser
import importlib.util
import os
import secrets
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._errors import FetchError, MissingProgramError
from .._text import shorten
from . import process

ENGINES = ("docker", "podman")
# From the host, cibuildwheel gets what it needs to reach the engine. The container gets none of it.
_HIDDEN_FROM_CIBUILDWHEEL = ("CIBW_", "GITHUB_", "PYTHONWARNINGS", "FORCE_COLOR")
_ENGINE_TIMEOUT = 60


def find_engine(preferred: str | None) -> str:
    """The preferred container engine, or else the first that answers."""
    candidates = (preferred,) if preferred else ENGINES
    reasons = []
    for engine in candidates:
        if shutil.which(engine) is None:
            reasons.append(f"{engine} is not on PATH")
            continue
        answer = process.run([engine, "info"], timeout=_ENGINE_TIMEOUT)
        if answer.ok:
            return _real_engine(engine)
        reasons.append(f"{engine} does not answer ({shorten(answer.complaint, 120)})")
    raise MissingProgramError(
        f"Building from source needs a container engine: {'; '.join(reasons)}.",
        "Install podman or start Docker. --from release needs neither.",
    )


def _real_engine(engine: str) -> str:
    """The engine behind a command. Fedora's `docker` runs podman, whose output cibuildwheel would misread."""
    version = process.run([engine, "--version"], timeout=_ENGINE_TIMEOUT).output
    if "podman" in version.lower() and shutil.which("podman"):
        return "podman"
    return engine


def resolve_image(image: str, arch: str) -> str:
    """Turn an alias such as `manylinux_2_28` into the digest that cibuildwheel pins for it."""
    package = importlib.util.find_spec("cibuildwheel")
    assert package is not None and package.origin is not None
    pinned = configparser.ConfigParser(inline_comment_prefixes=["#"], interpolation=None)
    pinned.read(Path(package.origin).parent / "resources" / "pinned_docker_images.cfg")
    return pinned.get(arch, image, fallback=image)


def is_present(engine: str, image: str) -> bool:
    """Whether the engine has an image."""
    return process.run([engine, "image", "inspect", "--", image]).ok


def pull(engine: str, image: str, arch: str, offline: bool) -> None:
    """Get an image, unless the engine has it."""
    if is_present(engine, image):
        return
    if offline or image.startswith("localhost/"):
        raise FetchError(
            f"{engine} does not have the image {image}.",
            "Pull or build it first, or check --image.",
        )
    platform = "linux/arm64" if arch == "aarch64" else "linux/amd64"
    answer = process.run([engine, "pull", f"--platform={platform}", "--", image])
    if not answer.ok:
        raise FetchError(
            f"Cannot pull {image}: {shorten(answer.complaint)}",
            "Check the name, or use a mirror with --image.",
        )


def identity(engine: str, image: str, arch: str, offline: bool) -> str:
    """A name that changes whenever the image does. A digest is one already, and needs no pull."""
    if "@sha256:" in image:
        return image
    pull(engine, image, arch, offline)
    answer = process.run([engine, "image", "inspect", "--format={{.Id}}", "--", image])
    image_id = answer.output.strip().removeprefix("sha256:")
    return f"{image} ({image_id})"


@dataclass(frozen=True)
class ContainerBuild:
    """One run of cibuildwheel, in a container with no network and only these mounts."""

    engine: str
    image: str
    python_tag: str
    arch: str
    tree: Path
    subfolder: str
    read_only: Mapping[str, Path]
    writable: Mapping[str, Path]
    env: Mapping[str, str]
    before_build: str
    repair: str

    def run(self, output: Path, log: Path) -> int:
        """Build a wheel into `output`, and return the exit status. No container is left behind."""
        label = f"tritonpack.build={secrets.token_hex(8)}"
        # An empty configuration file keeps the tree's own [tool.cibuildwheel] out of it.
        config = output.with_suffix(".toml")
        config.write_text("[tool.cibuildwheel]\n")
        # The engine takes this file literally, where CIBW_ENVIRONMENT would be read as shell.
        env_file = output.with_suffix(".env")
        lines = "".join(f"{name}={value}\n" for name, value in self.env.items())
        env_file.write_text(lines, encoding="utf-8")

        command = self._command(config, output)
        env = _inherited_environment() | self._settings(label, env_file)
        log.unlink(missing_ok=True)  # The build of a run that was killed may still be writing to it.
        try:
            with log.open("wb") as file, process.started(command, file, file, self.tree, env) as child:
                return child.wait()
        finally:
            self._remove_containers(label)

    def _command(self, config: Path, output: Path) -> list[str]:
        command = [sys.executable, "-P", "-u", "-m", "cibuildwheel"]
        command += ["--only", f"{self.python_tag}-manylinux_{self.arch}"]
        command += ["--config-file", str(config), "--output-dir", str(output)]
        return [*command, "--", self.subfolder]

    def _settings(self, label: str, env_file: Path) -> dict[str, str]:
        args = ["--network=none", f"--label={label}", f"--env-file={env_file}"]
        if self.engine == "podman":
            args.append("--http-proxy=false")
        # Without the z, SELinux denies a container every mount.
        args += [f"--volume={path}:{target}:ro,z" for target, path in self.read_only.items()]
        args += [f"--volume={path}:{target}:z" for target, path in self.writable.items()]
        # Unless told otherwise, cibuildwheel mounts the host's whole file system.
        engine = f"{self.engine}; create_args: {shlex.join(args)}; disable_host_mount: true"
        return {
            "CIBW_CONTAINER_ENGINE": engine,
            f"CIBW_MANYLINUX_{self.arch.upper()}_IMAGE": self.image,
            "CIBW_BEFORE_BUILD": self.before_build,
            "CIBW_BUILD_FRONTEND": "build; args: --no-isolation --skip-dependency-check",
            "CIBW_REPAIR_WHEEL_COMMAND": self.repair,
            # Both of these would reach for the network.
            "CIBW_DEPENDENCY_VERSIONS": "latest",
            "CIBW_AUDIT_COMMAND": "",
        }

    def _remove_containers(self, label: str) -> None:
        def engine(*args: str) -> process.Result:
            return process.run([self.engine, *args], timeout=_ENGINE_TIMEOUT)

        containers = engine("ps", "--all", "--quiet", f"--filter=label={label}").output.split()
        if containers:
            engine("kill", *containers)  # `rm` alone waits ten seconds.
            engine("rm", "--force", "--volumes", *containers)


def _inherited_environment() -> dict[str, str]:
    hidden = _HIDDEN_FROM_CIBUILDWHEEL
    return {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
