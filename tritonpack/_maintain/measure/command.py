"""`tritonpack measure`."""

from collections.abc import Iterator
from typing import Annotated

from ..._options import flags
from ..._options.choices import recipe_choice
from ..._options.flag import Flag
from ..._options.values import Texts, optional_text, texts
from ..._report.console import Console, drift
from ..matrix import show_pairs
from .run import MeasureOptions, MeasureReport, measure

Check = Annotated[bool, Flag(None, "write nothing; exit 1 if the recipe differs")]
Feature = Annotated[Texts, Flag("NAME", "try only these features, or none, which is quicker", several=True)]


def run(
    console: Console,
    *,
    triton: flags.Triton = None,
    torch: flags.Torch = None,
    recipe: flags.Recipe = None,
    system: flags.System = None,
    check: Check = False,
    interpreter: flags.ProofInterpreter = None,
    feature: Feature = (),
    index_url: flags.IndexUrl = None,
    offline: flags.Offline = False,
) -> int:
    """Measure recipes."""
    asked = MeasureOptions(
        choice=recipe_choice(triton, torch, recipe, system),
        check=check,
        interpreter=optional_text(interpreter),
        feature=texts(feature),
        index_url=index_url,
        offline=offline,
    )
    report = measure(asked, console)
    console.show(report, _show(report))
    return int(not report.ok)


def _show(report: MeasureReport) -> Iterator[str]:
    yield from show_pairs([pair for recipe in report.recipes for pair in recipe.pairs])
    yield ""
    for recipe in report.recipes:
        yield f"{recipe.status:9} {recipe.path}"
        if recipe.status == "drifted":
            yield from drift(recipe.changes)
    if not report.ok:
        yield "The recipes differ from what was measured. Run the same without --check to accept that."
