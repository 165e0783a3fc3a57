"""The two HTML pages, which share their style and their attention map."""

from typing import Any

import jinja2

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(name: str, **values: Any) -> str:
    """A page that needs no other file. Every value in it is escaped."""
    return _PAGES.get_template(f"{name}.html").render(**values)
