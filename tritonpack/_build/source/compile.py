"""Compiling a base wheel in a container. The result is cached by everything that could change it."""

import secrets
import shlex
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from ..._catalog import source_inputs
from ..._catalog.build_record import Compilation, RecordedBase
from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.fetch import Fetcher
from ..._catalog.manifest import Artifact
from ..._catalog.recipe import Source
from ..._catalog.source_inputs import SourcePlan
from ..._errors import FetchError, SourceBuildError
from ..._events import Listener
from ..._options.flags import SourceOptions
from ..._resources import DATA
from ..._system import archives, container, machine, parallel
from ..._system.folders import sha256_file
from ..._system.store import Store, key_of
from ..._triton.payload import Layout, needed_files
from ..plan.wheel_plan import WheelPlan
from ..records import ReadyBase
from ..results import Preflight
from . import build_log
from .linked import check_options
from .revision import Revision, checkout_of, find_revision
from .tree import Tree, check_against_tree, patch_files

_SCRIPTS = DATA / "build_scripts" / "container"
_PREPARE = "python /tritonpack/prepare.py"
_REPAIR = "python /tritonpack/repair.py {wheel} {dest_dir}"
_LAUNCHER = "sh;/tritonpack/compile_cached.sh"
_RECORDED_TOOLS = ("python", "build", "auditwheel", "c++", "clang", "ld.lld", "ccache")


class _Compiled(NamedTuple):
    """A compiled wheel and the versions of the tools that made it, as the cache keeps them."""

    wheel: Artifact
    tools: dict[str, str]


@dataclass(frozen=True)
class SourceCompiler:
    """Compiles one base wheel."""

    plan: SourcePlan
    revision: Revision
    fetcher: Fetcher
    store: Store
    listener: Listener
    engine: str
    image: str
    jobs: int
    offline: bool = False

    def base_wheel(self) -> RecordedBase:
        """Compile the base wheel, unless the cache has it, and say how it was made."""
        plan = self.plan
        revision = self.revision
        image = container.identity(self.engine, self.image, plan.platform.arch, self.offline)
        patches = tuple(sha256_file(patch) for patch in patch_files(plan.entry))
        inputs = [artifact for artifact, _ in plan.downloads]
        input_hashes = [artifact.sha256 for artifact in inputs]
        scripts = [sha256_file(script) for script in sorted(_SCRIPTS.glob("*.*"))]
        key = key_of("core", revision.identity, patches, image, plan.settings, input_hashes, scripts)
        compiled = self._compile_once(key)

        archive = None
        if revision.archive is not None:
            archive = revision.archive.publishable()
        compilation = Compilation(
            repository=revision.repository,
            commit=revision.commit,
            ref=revision.ref,
            archive=archive,
            modified=revision.modified or bool(patches or plan.source.edits),
            patches=patches,
            image=image,
            inputs=tuple(msgspec.structs.replace(artifact, path=None) for artifact in inputs),
            tools=compiled.tools,
        )
        return RecordedBase("source", compiled.wheel, compilation)

    def check_complete(self, wheel: Path, published: Collection[str]) -> None:
        """Compare a base wheel with its tree. `published` are the files of the nearest release."""
        with self.store.workspace() as work:
            self.revision.patched_tree(self.plan.entry, work / "tree")
            check_against_tree(wheel, work / "tree", published, self.listener)

    def preflight(self) -> Preflight:
        """Start the real build, and stop it after its first compiled file. Only the log is kept."""
        log = self._log_path(f"preflight-{secrets.token_hex(4)}")
        env = container_env(self.plan.source, 1, self.plan.stable_abi) | {"TRITONPACK_PREFLIGHT": "1"}
        with self.store.workspace() as work:
            self._prepare(work)
            exit_status = self._run(work, log, env)
        compiled = build_log.preflight_file(log)
        if compiled is None and exit_status != 0:
            raise build_log.failure(log, jobs=1)
        return Preflight(
            python=str(self.plan.python),
            arch=self.plan.platform.arch,
            compiled=compiled,
            log=str(log),
        )

    def _log_path(self, label: str) -> Path:
        filename = f"{self.plan.python.tag}-{self.plan.platform.arch}-{label}.log"
        return self.store.folder("logs") / filename

    def _compile_once(self, key: str) -> _Compiled:
        """The base wheel that the cache has under this key, which is compiled first if need be."""
        with self.store.lock(key):
            earlier = self.store.recall(key, _Compiled)
            if earlier is not None and self.store.get(earlier.wheel.sha256):
                self.listener.step(f"Reusing the compiled base wheel {earlier.wheel.filename}")
                return earlier
            compiled = self._compile(self._log_path(key[:12]))
            self.store.remember(key, compiled)
            return compiled

    def _compile(self, log: Path) -> _Compiled:
        """Run the container, check what it made, and put that in the cache."""
        with self.store.workspace() as work:
            tree = self._prepare(work)
            exit_status = self._run(work, log, container_env(self.plan.source, self.jobs, self.plan.stable_abi))
            if exit_status != 0:
                raise build_log.failure(log, self.jobs)
            (wheel,) = (work / "output").glob("*.whl")
            report = build_log.read_report(log)
            tree.check_shipped(wheel, set(report.packaged), report.tools)
            tools = self._check_pins(report.tools)
            check_options(wheel, self.plan, tools)
            if not tools.get("ccache"):
                self.listener.warn("No ccache ran in the container, so the next compile starts from nothing")
            size = wheel.stat().st_size
            sha256 = self.store.put(wheel, wheel.name, made_here=True)
            return _Compiled(Artifact(filename=wheel.name, size=size, sha256=sha256), tools)

    def _prepare(self, work: Path) -> Tree:
        """Lay out in `work` all that the container mounts."""
        tree = self.revision.patched_tree(self.plan.entry, work / "tree")
        self._check_hashes(tree)
        self.fetcher.prefetch(self.plan.downloads)
        shutil.copytree(_SCRIPTS, work / "scripts")
        (work / "wheelhouse").mkdir()
        (work / "inputs").mkdir()
        for wheel in self.plan.requirements:
            shutil.copyfile(self.fetcher.get(wheel), work / "wheelhouse" / wheel.filename)
        self._unpack_inputs(work, tree)
        self._stage_toolchain(tree)
        return tree

    def _check_hashes(self, tree: Tree) -> None:
        """Raise if the manifest pins another file than the one whose hash the source gives."""
        plan = self.plan
        checksums = tree.checksums([item for item, _ in plan.inputs], self.listener)
        for item, archive in plan.inputs:
            expected = checksums.get(item.key, archive.sha256)
            if expected != archive.sha256:
                raise FetchError(
                    f"{archive.filename} is locked with SHA-256 {archive.sha256}, but the source says {expected}.",
                    f"Run `{plan.lock_command}`, which pins only a file with the source's hash.",
                )

    def _unpack_inputs(self, work: Path, tree: Tree) -> None:
        """Unpack each prebuilt input, and copy into the tree what the recipe stages of it."""
        for item, archive in self.plan.inputs:
            file = self.fetcher.get(archive, self.plan.entry.path.parent)
            unpacked = archives.unpack(file, archive.filename, work / "unpacked" / item.name)
            mounted = work / "inputs" / item.name
            unpacked.rename(mounted)
            tree.stage_input(item, mounted)

    def _stage_toolchain(self, tree: Tree) -> None:
        """Put NVIDIA's files where setup.py would otherwise download them to."""
        plan = self.plan
        layout = Layout(plan.source.cuda_folder, plan.source.assemblers)
        for slot in needed_files(layout, plan.platform).values():
            file = plan.toolchain[slot.part]
            archive = self.fetcher.get(file.archive, plan.toolchain_folder)
            data = archives.read(archive, file.archive.filename, file.path)
            tree.stage(slot.path, data, slot.executable)

    def _run(self, work: Path, log: Path, env: dict[str, str]) -> int:
        """Run the container on what `_prepare` laid out, and return its exit status."""
        plan = self.plan
        container.pull(self.engine, self.image, plan.platform.arch, self.offline)
        jobs = env["MAX_JOBS"]
        self.listener.step(f"Compiling for Python {plan.python} with {jobs} jobs; the log is {log}")
        build = container.ContainerBuild(
            engine=self.engine,
            image=self.image,
            python_tag=plan.python.tag,
            arch=plan.platform.arch,
            tree=work / "tree",
            subfolder=plan.source.subfolder,
            read_only={
                "/inputs": work / "inputs",
                "/wheelhouse": work / "wheelhouse",
                "/tritonpack": work / "scripts",
            },
            writable={"/compiler-cache": self.store.folder("compiler", plan.platform.arch)},
            env=env,
            before_build=_PREPARE,
            repair=_REPAIR,
        )
        return build.run(work / "output", log)

    def _check_pins(self, installed: dict[str, str]) -> dict[str, str]:
        """Raise unless the build used the pinned versions, and return the tool versions to record."""
        used = {name.replace("_", "-"): version for name, version in installed.items()}
        pinned: dict[str, Version] = {}
        for wheel in self.plan.requirements:
            project, version, _, _ = parse_wheel_filename(wheel.filename)
            pinned[project] = version
        for name, version in pinned.items():
            if name not in used or Version(used[name]) != version:
                raise SourceBuildError(
                    f"The build used {name} {used.get(name, '(none)')}, not the pinned {version}.",
                    "Something in the image or in setup.py overrides the recipe's pins.",
                )
        worth_recording = sorted({*pinned, *_RECORDED_TOOLS})
        return {name: used[name] for name in worth_recording if used.get(name)}


@dataclass
class SourceBuilds:
    """Compiles the base wheels of one build. `overrides` are the flags that change a recipe's source."""

    overrides: SourceOptions
    offline: bool
    catalog: Catalog
    fetcher: Fetcher
    store: Store
    listener: Listener
    _engine: str = field(default="", init=False)
    _revisions: dict[Path, Revision] = field(default_factory=dict, init=False)

    def check_can_compile(self, plan: WheelPlan) -> None:
        """Find the container engine, and refuse whatever can be refused before a download."""
        source_inputs.requirements(plan.entry)
        if not self._engine:
            self._engine = container.find_engine(self.overrides.engine)
        if self.overrides.nightly or self.overrides.checkout is not None:
            return  # What another revision needs is not known until its source is read.
        source = source_inputs.source_of(plan.entry)
        if not source.checkout:
            _, python, platform = plan.target
            pins = source_inputs.recipe_pins(source)
            source_inputs.plan_source(self.catalog, plan.entry, python, platform, pins)

    def preflight(self, plan: WheelPlan) -> Preflight:
        """Try the start of a plan's compile."""
        return self._compiler(plan).preflight()

    def compile(self, plan: WheelPlan) -> ReadyBase:
        """Compile a plan's base wheel, unless the cache has it."""
        compiler = self._compiler(plan)
        base = compiler.base_wheel()
        path = self.fetcher.get(base.artifact)
        # Also for a base wheel from the cache, which an earlier release may not have checked.
        compiler.check_complete(path, self._files_of_nearest_release(plan.entry))
        return ReadyBase(base, path, _version_suffix(plan.entry, compiler.revision))

    def _files_of_nearest_release(self, entry: CatalogEntry) -> Collection[str]:
        nearest = self.catalog.nearest_published(entry.recipe.version)
        if nearest is None or nearest.file_list is None:
            return ()
        return nearest.file_list.in_every_wheel()

    def _compiler(self, plan: WheelPlan) -> SourceCompiler:
        _, python, platform = plan.target
        revision = self._revision(plan.entry)
        source_plan = source_inputs.plan_source(
            self.catalog,
            plan.entry,
            python,
            platform,
            revision.pins,
            self._flag_for(plan.entry, revision),
        )
        source = source_plan.source
        image = container.resolve_image(self.overrides.image or source.image, platform.arch)
        jobs = self.overrides.jobs or job_count(source.gib_per_job)
        return SourceCompiler(
            source_plan,
            revision,
            self.fetcher,
            self.store,
            self.listener,
            self._engine,
            image,
            jobs,
            self.offline,
        )

    def _revision(self, entry: CatalogEntry) -> Revision:
        """The revision to compile, kept so that a branch means one commit for every Python."""
        if entry.path not in self._revisions:
            self._revisions[entry.path] = find_revision(
                entry,
                self.overrides,
                self.fetcher,
                self.store,
                self.listener,
                self.offline,
            )
        return self._revisions[entry.path]

    def _flag_for(self, entry: CatalogEntry, revision: Revision) -> str:
        """The flag that selects this revision, for hints. The recipe's own needs none."""
        checkout = checkout_of(entry, self.overrides)
        if checkout is not None:
            return f"--checkout {shlex.quote(str(checkout))}"
        if self.overrides.nightly:
            return f"--commit {revision.commit}"
        return ""


def job_count(gib_per_job: float) -> int:
    """As many jobs as memory allows. Triton's default, twice the CPUs, exhausts most machines."""
    memory_gib = machine.memory_bytes() / 2**30
    memory_allows = round(memory_gib / gib_per_job)
    return max(1, min(parallel.cpu_count(), memory_allows))


def container_env(source: Source, jobs: int, stable_abi: bool = False) -> dict[str, str]:
    """Every variable that the compile gets."""
    env = {
        "MAX_JOBS": str(jobs),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs),
        "CMAKE_C_COMPILER_LAUNCHER": _LAUNCHER,
        "CMAKE_CXX_COMPILER_LAUNCHER": _LAUNCHER,
        "CCACHE_DIR": "/compiler-cache",
        "CCACHE_UMASK": "000",  # Docker writes as root, and the user must be able to prune.
        "CCACHE_COMPILERCHECK": "content",  # The script that starts clang is written anew in each container.
        "PIP_NO_INDEX": "1",
    }
    if stable_abi:
        env["TRITON_STABLE_ABI"] = "1"
    return env | source.env


def _version_suffix(entry: CatalogEntry, revision: Revision) -> str:
    """A nightly's date and commit, or else the label of the recipe's version, if it has one."""
    if revision.date:
        return f".dev{revision.date}+git{str(revision.commit)[:8]}"
    _, plus, label = entry.recipe.version.partition("+")
    return plus + label
