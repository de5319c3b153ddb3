"""Text, JSON, CSV, HTML and embedded pictures as files hold them."""

import base64
import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image


def json_bytes(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name that begins like a formula."""
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )


def picture_base64(picture: Image.Image, kind: str = "PNG", **settings: Any) -> str:
    content = io.BytesIO()
    picture.save(content, kind, **settings)
    return base64.b64encode(content.getvalue()).decode()


def render_template(path: Path, **values: object) -> str:
    """Users' text is escaped."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["picture"] = picture_base64
    return environment.from_string(path.read_text(encoding="utf-8")).render(values)
