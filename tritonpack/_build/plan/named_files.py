"""The wheels that `--torch` and `--from` name, read or fetched, and turned into the options that they stand for."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from packaging.requirements import Requirement

from ..._catalog.catalog import Catalog, CatalogEntry
from ..._catalog.fetch import Fetcher
from ..._catalog.torch import Torch, pin_text
from ..._errors import UsageError
from ..._events import Listener
from ..._options.groups import TargetChoice, base_kind
from ..._options.targets import platforms_or_default, pythons_or_running
from ..._options.values import TorchNames, read_version
from ..._system import interpreters
from ..._system.store import Store
from ..._text import redact
from ..._triton.versions import meets, numbers
from ..._verify.named_wheels import find_wheels, is_url
from ..._verify.torch_wheels import read_torch_wheel
from ..._wheels.tags import WheelTarget
from ..options import BuildOptions
from .wheel_plan import WheelPlan


@contextmanager
def with_named_files(options: BuildOptions, listener: Listener) -> Iterator[BuildOptions]:
    """The options with a torch wheel's defaults filled in, and with a local file for `--from`, until the block ends."""
    torch_wheels = TorchNames.of(options.torch).wheels
    base = options.base or ""
    is_remote = is_url(base) or (re.search("[=<>]", base) is not None and not os.path.exists(base))
    if not (torch_wheels or is_remote):
        yield options
        return

    store = Store()
    fetcher = Fetcher(store, listener, options.index_url, options.offline)
    catalog, targets = _catalog_and_targets(options)
    if torch_wheels:
        if len(torch_wheels) > 1 or options.choice.torch:
            raise UsageError("With a wheel, --torch takes one torch.", "Run `build` once for each.")
        options = _following(read_torch_wheel(torch_wheels[0], fetcher), options, catalog, targets, listener)
    if not is_remote:
        yield options
        return
    with find_wheels([base], targets, catalog.system, fetcher, store) as (found,):
        if len(found.wheels) > 1:
            message = f"--from {redact(base)} stands for {len(found.wheels)} wheels, and it takes one."
            raise UsageError(message, "Name one wheel, or one --python and one --arch.")
        yield replace(options, core=found.wheels[0])


def _catalog_and_targets(options: BuildOptions) -> tuple[Catalog, TargetChoice]:
    """The system, Pythons and CPUs that the flags name, or else those of --interpreter."""
    catalog = options.choice.catalog()
    targets = replace(options.targets, cuda=())
    if options.interpreter is None:
        return catalog, targets
    interpreter = interpreters.named(os.fspath(options.interpreter))
    if not (options.system or options.recipe):
        catalog = catalog.on(interpreter.platform.system)
    return catalog, targets.or_else(interpreter.python, interpreter.platform)


def _following(
    torch: Torch, options: BuildOptions, catalog: Catalog, targets: TargetChoice, listener: Listener
) -> BuildOptions:
    """The options with the name, the version and the recipe of a torch's pin, where no flag gives them."""
    platform = platforms_or_default(targets, catalog.system)[0]
    python = pythons_or_running(targets)[0]
    pins = torch.pins(platform.distribution, WheelTarget(python, False, platform))
    if not pins or pins[0].url:
        raise UsageError(
            f"torch {torch.version} pins no version of Triton for Python {python} on {platform}.",
            "Name a CUDA build of torch for that platform, or give --torch a version.",
        )
    pin = pins[0]
    listener.step(f"torch {torch.version} pins {pin_text(pin)}")
    triton = options.triton
    if triton is None and options.recipe is None:
        brings_code = base_kind(options.base) == "wheel" or options.nightly or options.checkout is not None
        triton = _entry_for(pin, catalog, brings_code).recipe.version
    return replace(
        options,
        triton=triton,
        name=options.name or pin.name,
        wheel_version=options.wheel_version or _exact_version(pin),
        torch_wheel=torch,
    )


def _exact_version(pin: Requirement) -> str | None:
    for clause in pin.specifier:
        if clause.operator in ("==", "===") and not clause.version.endswith("*"):
            try:
                return read_version(clause.version)
            except ValueError as error:
                raise UsageError(f"No wheel can meet torch's pin. {error}", "Name another torch.") from None
    return None


def _entry_for(pin: Requirement, catalog: Catalog, brings_code: bool) -> CatalogEntry:
    """The recipe of the pinned release. The nearest will do for a user who `brings_code` of their own."""
    exact = _exact_version(pin)
    if exact is None:
        meeting = [entry for entry in catalog.published if meets(entry.recipe.version, str(pin.specifier))]
        if meeting:
            return meeting[-1]
    lower_bounds = [clause.version for clause in pin.specifier if clause.operator[0] in "=~>"]
    nearest = catalog.nearest(max(lower_bounds, key=numbers, default="0"))
    if brings_code or (exact and numbers(exact) == numbers(nearest.recipe.version)):
        return nearest
    raise UsageError(
        f"That torch pins {pin_text(pin)}, for which there is no recipe.",
        "Give that Triton's code with --from WHEEL or --commit, or name a recipe with --triton or --recipe.",
    )


def mismatches(torch: Torch, plans: Sequence[WheelPlan], options: BuildOptions) -> Iterator[str]:
    """A warning for each way in which a planned wheel is not the Triton that a torch wheel asks for."""
    for plan in plans:
        target = WheelTarget(plan.target.python, False, plan.target.platform)
        name = options.name or plan.name
        version = options.wheel_version or plan.version
        if not torch.accepts(name, version, target):
            yield f"{name} {version} does not meet the pin of torch {torch.version}"
        elif plan.base_kind == "release" and "+" in version:
            yield f"{version} will hold the code of release {plan.version}; --commit or --from WHEEL gives another"
        if not torch.installs_beside(target):
            yield f"that wheel of torch is not for Python {target.python} on {target.platform}"
