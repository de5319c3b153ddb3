"""HTML pages from templates."""

import base64
from pathlib import Path

from jinja2 import Environment, StrictUndefined


def render_template(path: Path, **values: object) -> str:
    """Users' text is escaped."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.from_string(path.read_text(encoding="utf-8")).render(values)
