"""HTML from the templates beside this file.

Every value is escaped, and pages load nothing from elsewhere.
"""

from pathlib import Path

import jinja2

from .._text import printable, size_text


def _printable_value(value: object) -> object:
    # Not isinstance: a macro's output is a subclass of str, and must stay marked as HTML.
    if type(value) is str:
        return printable(value)
    return value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    finalize=_printable_value,
)
_TEMPLATES.filters["size"] = size_text


def render(template: str, **values: object) -> bytes:
    """Fill a template."""
    return _TEMPLATES.get_template(template).render(values).encode()
