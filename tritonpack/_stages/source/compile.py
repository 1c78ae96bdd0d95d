"""Compiling a core in a container, once: the result is cached by everything that could change it."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import msgspec
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from ..._errors import SourceBuildError
from ..._events import Listener
from ..._model.build_record import Compilation, RecordedCore
from ..._model.origin import Artifact
from ..._model.recipe import Source
from ..._model.report import Preflight
from ..._model.source_inputs import SourcePlan
from ..._resources import DATA
from ..._system import archives, container, machine, parallel
from ..._system.hashing import sha256_file
from ..._system.store import Store, key_of
from ..._triton.payload import Layout, needed_files
from ..fetch import Fetcher
from . import build_log
from .revision import Revision
from .tree import Tree, patch_files
from .tree_files import check_against_tree

_SCRIPTS = DATA / "build_scripts" / "container"
_PREPARE = "python /tritonpack/prepare.py"
_REPAIR = "python /tritonpack/repair.py {wheel} {dest_dir}"
_LAUNCHER = "sh;/tritonpack/compile_cached.sh"
_RECORDED_TOOLS = ("python", "build", "auditwheel", "c++", "ccache")


def job_count(gib_per_job: float) -> int:
    """As many jobs as memory allows. Triton's own default, twice the CPUs, runs most machines out of it."""
    return max(1, min(parallel.cpu_count(), round(machine.memory_bytes() / 2**30 / gib_per_job)))


def container_env(source: Source, jobs: int) -> dict[str, str]:
    """Every variable that the compile gets."""
    return {
        "MAX_JOBS": str(jobs),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs),
        "CMAKE_C_COMPILER_LAUNCHER": _LAUNCHER,
        "CMAKE_CXX_COMPILER_LAUNCHER": _LAUNCHER,
        "CCACHE_DIR": "/compiler-cache",
        "CCACHE_UMASK": "000",  # Docker writes as root, and the user must be able to prune.
        "PIP_NO_INDEX": "1",
        **source.env,
    }


@dataclass(frozen=True)
class CoreCompiler:
    """Compiles one core."""

    plan: SourcePlan
    revision: Revision
    fetcher: Fetcher
    store: Store
    listener: Listener
    engine: str
    image: str
    jobs: int
    offline: bool = False

    def core(self) -> RecordedCore:
        """Compile the core, unless the cache has it, and say how it was made."""
        plan, store, revision = self.plan, self.store, self.revision
        image = container.identity(self.engine, self.image, plan.platform.arch, self.offline)
        patches = tuple(sha256_file(patch) for patch in patch_files(plan.entry))
        inputs = tuple(artifact for artifact, _ in plan.downloads)
        scripts = [sha256_file(script) for script in sorted(_SCRIPTS.glob("*.*"))]
        key = key_of("core", revision.identity, patches, image, plan.settings, [a.sha256 for a in inputs], scripts)

        def earlier() -> tuple[Artifact, dict[str, str]] | None:
            found: tuple[Artifact, dict[str, str]] | None = store.recall(key, tuple[Artifact, dict[str, str]])
            return found if found and store.get(found[0].sha256) else None

        with store.lock(key):
            if result := earlier():
                self.listener.step(f"Reusing the compiled core {result[0].filename}")
            else:
                result = self._compile(store.folder("logs") / f"{plan.python.tag}-{plan.platform.arch}-{key[:12]}.log")
                store.remember(key, result)
        compilation = Compilation(
            repository=revision.repository,
            commit=revision.commit,
            ref=revision.ref,
            archive=revision.archive.publishable() if revision.archive else None,
            modified=revision.modified or bool(patches or plan.source.edits),
            patches=patches,
            image=image,
            inputs=tuple(msgspec.structs.replace(artifact, path=None) for artifact in inputs),
            tools=result[1],
        )
        return RecordedCore("source", result[0], compilation)

    def check_whole(self, wheel: Path, published: Collection[str]) -> None:
        """Hold a core against its tree. `published` are the files of the nearest release."""
        with self.store.workspace() as work:
            self.revision.export(work / "tree")
            Tree(self.plan.entry, work / "tree").patch()
            check_against_tree(wheel, work / "tree", published, self.listener)

    def preflight(self) -> Preflight:
        """Start the real build, and stop it after its first compiled file. Nothing is kept but the log."""
        plan = self.plan
        log = self.store.folder("logs") / f"{plan.python.tag}-{plan.platform.arch}-preflight.log"
        with self.store.workspace() as work:
            _, code = self._run(work, log, container_env(plan.source, 1) | {"TRITONPACK_PREFLIGHT": "1"})
        compiled = build_log.preflight_file(log)
        if compiled is None and code != 0:
            raise build_log.failure(log, 1)
        return Preflight(python=str(plan.python), arch=plan.platform.arch, compiled=compiled, log=str(log))

    def _run(self, work: Path, log: Path, env: dict[str, str]) -> tuple[Tree, int]:
        """Lay the build out in `work`, and run its container. Returns the tree and the exit status."""
        plan = self.plan
        self.fetcher.prefetch(plan.downloads)
        tree = self._prepare(work)
        container.pull(self.engine, self.image, plan.platform.arch, self.offline)
        self.listener.step(f"Compiling for Python {plan.python} with {env['MAX_JOBS']} jobs; the log is {log}")
        build = container.ContainerBuild(
            engine=self.engine,
            image=self.image,
            python_tag=plan.python.tag,
            arch=plan.platform.arch,
            tree=work / "tree",
            subfolder=plan.source.subfolder,
            read_only={"/inputs": work / "inputs", "/wheelhouse": work / "wheelhouse", "/tritonpack": work / "scripts"},
            writable={"/compiler-cache": self.store.folder("compiler", plan.platform.arch)},
            env=env,
            before_build=_PREPARE,
            repair=_REPAIR,
        )
        return tree, build.run(work / "output", log)

    def _compile(self, log: Path) -> tuple[Artifact, dict[str, str]]:
        """Run the container, check what it made, and put that in the cache."""
        store = self.store
        with store.workspace() as work:
            tree, code = self._run(work, log, container_env(self.plan.source, self.jobs))
            if code != 0:
                raise build_log.failure(log, self.jobs)
            (wheel,) = (work / "output").glob("*.whl")
            report = build_log.read_report(log)
            tree.check_shipped(wheel, set(report.packaged), report.tools)
            tools = self._check_pins(report.tools)
            if not tools.get("ccache"):
                self.listener.warn("No ccache ran in the container, so the next compile starts from nothing")
            size = wheel.stat().st_size
            sha256 = store.put(wheel, wheel.name, made_here=True)
            return Artifact(filename=wheel.name, size=size, sha256=sha256), tools

    def _prepare(self, work: Path) -> Tree:
        """Lay out all that the container mounts, with NVIDIA's files staged in the tree."""
        plan, fetcher, folder = self.plan, self.fetcher, self.plan.entry.path.parent
        shutil.copytree(_SCRIPTS, work / "scripts")
        (work / "wheelhouse").mkdir()
        (work / "inputs").mkdir()
        for wheel in plan.requirements:
            shutil.copyfile(fetcher.get(wheel), work / "wheelhouse" / wheel.filename)
        self.revision.export(work / "tree")
        tree = Tree(plan.entry, work / "tree")
        tree.patch()
        for item, archive in plan.inputs:
            unpacked = work / "inputs" / item.name
            archives.unpack(fetcher.get(archive, folder), archive.filename, work / "unpacked" / item.name).rename(
                unpacked
            )
            tree.stage_input(item, unpacked)
        for slot in needed_files(Layout(plan.source.cuda_folder, plan.source.assemblers), plan.platform).values():
            file = plan.toolchain[slot.part]
            data = archives.read(fetcher.get(file.archive, plan.toolchain_folder), file.archive.filename, file.path)
            tree.stage(slot.path, data, slot.executable)
        return tree

    def _check_pins(self, installed: dict[str, str]) -> dict[str, str]:
        """The versions worth recording, once they are known to be the pinned ones."""
        used = {name.replace("_", "-"): version for name, version in installed.items()}
        pinned = {
            str(name): version
            for name, version, *_ in (parse_wheel_filename(w.filename) for w in self.plan.requirements)
        }
        for name, version in pinned.items():
            if name not in used or Version(used[name]) != version:
                raise SourceBuildError(
                    f"The build used {name} {used.get(name, '(none)')}, not the pinned {version}.",
                    "Something in the image or in setup.py overrides the recipe's pins.",
                )
        return {name: used[name] for name in sorted({*pinned, *_RECORDED_TOOLS}) if used.get(name)}
