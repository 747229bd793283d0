"""The Jinja environment of every HTML page. A page needs no network, and runs no script but its own."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from oloproof.safe_text import escape_controls
from oloproof.version import __version__

_TEMPLATE_DIRECTORY = Path(__file__).parent.with_name("templates")
_CSP = Markup("default-src 'none'; style-src 'unsafe-inline'; img-src data:")


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["escape_controls"] = escape_controls
    return environment


def render_template(template_name: str, **variables: object) -> str:
    """Render a file of `report/templates` with `variables`, `version` and a `csp` that allows no script."""
    return _create_environment().get_template(template_name).render({"csp": _CSP, "version": __version__} | variables)


def render_scripted_page(template: str, script_name: str, **context: object) -> str:
    """Render `template` with `script`, the element that inlines the file `script_name`, and a `csp` with its hash."""
    source = (_TEMPLATE_DIRECTORY / script_name).read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    csp = Markup(f"{_CSP}; script-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'")
    return render_template(template, csp=csp, script=Markup(f"<script>{source}</script>"), **context)
