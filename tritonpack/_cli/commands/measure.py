"""`tritonpack measure`."""

from collections.abc import Iterator
from typing import Annotated

from ..._api import options
from ..._api.choices import recipe_choice
from ..._api.flag import Flag
from ..._api.values import Texts, optional_text, texts
from ..._pipeline.measure import MeasureOptions, MeasureReport, measure
from ..console import Console
from ..render.layout import drift
from ..render.pairs import show_pairs

Check = Annotated[bool, Flag(None, "write nothing; exit 1 if the recipe differs")]
Feature = Annotated[Texts, Flag("NAME", "try only these features, or none, which is quicker", several=True)]


def run(
    console: Console,
    *,
    triton: options.Triton = None,
    torch: options.Torch = None,
    recipe: options.Recipe = None,
    system: options.System = None,
    check: Check = False,
    interpreter: options.ProofInterpreter = None,
    feature: Feature = (),
    index_url: options.IndexUrl = None,
    offline: options.Offline = False,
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
