"""Write docs/api.md from the docstrings of the public names and the commands' help.

    python scripts/api_reference.py

tests/test_interface.py fails when the page is out of date.
"""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import click

import lsm_seg
from lsm_seg.api.results import ImageResult
from lsm_seg.cli.main import SUBCOMMANDS, main

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEAD = """# Reference

Made from the docstrings and `--help` by `scripts/api_reference.py`.
[The interface](interface.md) has the stored formats.
The results of images, `Instances` too, have the members listed under
`Result`; those of `solve` do not.
"""
SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Warns):\n((?:    .*\n?)+)", re.MULTILINE)


def one_line(text):
    return " ".join(text.split()).replace("|", "\\|")


def markdown(docstring):
    """Google-style sections become lists."""

    def section(found):
        body = textwrap.dedent(found[2]).strip()
        if found[1] == "Returns":
            return f"Returns {one_line(body[0].lower() + body[1:])}\n"
        entries = (entry.partition(": ") for entry in re.split(r"\n(?=\S)", body))
        verb = f"{found[1]} " * (found[1] in ("Raises", "Warns"))
        return "".join(f"- {verb}`{names}`: {one_line(text)}\n" for names, _, text in entries)

    return SECTION.sub(section, inspect.cleandoc(docstring) + "\n").strip()


def call(name, function):
    signature = inspect.signature(function)
    plain = [
        each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"
    ]
    text = str(signature.replace(parameters=plain, return_annotation=signature.empty))
    return name + re.sub(r"<[^<>]*>", "…", text)


def members(kind):
    """The documented methods and properties, with those that it inherits within the package."""
    found = {}
    for base in reversed([each for each in kind.__mro__ if each.__module__.startswith("lsm_seg")]):
        for name, member in vars(base).items():
            is_property = isinstance(member, property | cached_property)
            if name[0] != "_" and (is_property or inspect.isfunction(member)) and member.__doc__:
                found[name] = (name if is_property else call(name, member), member.__doc__)
    return found.values()


def python_entry(name):
    value = getattr(lsm_seg, name)
    if isinstance(value, type) and issubclass(value, Exception):
        return f"### `{name}`\n\nA `{value.__base__.__name__}`. {value.__doc__}"
    signature = "\n".join(textwrap.wrap(call(name, value), 120, subsequent_indent="    "))
    parts = [f"### `{name}`", f"```python\n{signature}\n```", markdown(value.__doc__)]
    if isinstance(value, type) and not hasattr(value, "parts"):  # A term's methods are for the solvers.
        kind = ImageResult if value is lsm_seg.Result else value
        parts += [f"**`.{title}`**: {markdown(text)}" for title, text in members(kind)]
    return "\n\n".join(parts)


def commands():
    """An option that several commands take alike stands once."""
    context, rows, summaries = click.Context(main), {}, []
    for name in SUBCOMMANDS:
        command = main.get_command(context, name)
        arguments = [
            each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)
        ]
        summaries.append(f"| `{one_line(' '.join([name, *arguments]))}` | {SUBCOMMANDS[name]} |")
        for record in filter(None, (each.get_help_record(context) for each in command.params)):
            rows.setdefault(tuple(map(one_line, record)), []).append(name)
    options = [f"| `{flag}` | {', '.join(names)} | {text} |" for (flag, text), names in sorted(rows.items())]
    return "\n".join(
        [
            "| Command | Purpose |",
            "|---|---|",
            *summaries,
            "",
            "| Option | Commands | Meaning |",
            "|---|---|---|",
            *options,
        ]
    )


def page():
    names = sorted(
        lsm_seg.__all__, key=lambda name: (not name.startswith("segment"), name[0].isupper(), name)
    )
    return (
        "\n\n".join([HEAD.strip(), "## Python", *map(python_entry, names), "## Commands", commands()]) + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
