"""YAML files that users edit, read into validated settings with messages that name the key."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar, NoReturn, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from lsm_seg._base.errors import InputError


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys and numbers that are not finite."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


def _known_version(version: int) -> int:
    if version != 1:
        raise ValueError(f"this release reads version 1, not {version}; a newer lsm-seg may read it")
    return version


Version1 = Annotated[int, AfterValidator(_known_version)]
AnySettings = TypeVar("AnySettings", bound=BaseModel)


_MOST_BYTES, _MOST_DEPTH, _MOST_VALUES = 200_000, 50, 100_000


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema: YAML would read a class `no` as false, and 010 as 8."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Each node learns its size and depth, with its aliases written out."""
        start, self._depth = self.peek_event().start_mark, self._depth + 1
        if self._depth > _MOST_DEPTH:
            _refuse(f"it nests more than {_MOST_DEPTH} deep", start)
        is_alias = self.check_event(yaml.AliasEvent)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias:
            parts = _checked_parts(node)
            node.size = 1 + sum(each.size for each in parts)
            node.depth = 1 + max((each.depth for each in parts), default=0)
        if getattr(node, "size", math.inf) > _MOST_VALUES or node.depth > _MOST_DEPTH:
            _refuse(
                f"with its aliases it has over {_MOST_VALUES:,} values or {_MOST_DEPTH} levels",
                start,
            )
        return node


def _checked_parts(node: Any) -> list[Any]:
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                problem = (
                    f"{key.value!r} is repeated"
                    if isinstance(key, yaml.ScalarNode)
                    else "a key must be a word"
                )
                _refuse(problem, key.start_mark)
            seen.add(key.value)
        return [each for pair in node.value for each in pair]
    items = node.value if isinstance(node, yaml.SequenceNode) else []
    texts = [each.value if isinstance(each, yaml.ScalarNode) else "" for each in items]
    if texts and all(re.fullmatch(r"-?\d+(e-?\d+)?", text) for text in texts):
        tight = [
            after for before, after in pairwise(items) if after.start_mark.index == before.end_mark.index + 1
        ]
        padded = any(re.match(r"0\d", each.value) for each in tight)
        if tight and (len(tight) < len(items) - 1 or padded or (len(items) == 2 and items[0].value == "0")):
            _refuse(
                "its commas could be decimal ones; write points, and a space after a comma, like [0.5, 1]",
                node.start_mark,
            )
    return items


def _refuse(problem: str, mark: Any) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file, its scalars still text."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: a file of settings may have {_MOST_BYTES // 1000} kB at most")
        content = yaml.load(text := path.read_bytes(), _TextLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        unseen = b"\t" in text or "\xa0".encode() in text
        advice = "; the file has tabs or no-break spaces, where YAML needs plain spaces" * unseen
        raise InputError(f"{path}{line}: {error.problem}{advice}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not readable as text; save it as UTF-8") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form 'key: value'")
    return content


def validated(schema: type[AnySettings], content: Any, source: object = None) -> AnySettings:
    """`content` as a `schema`, or an InputError that names the source, the key and the value."""
    try:
        return schema.model_validate(content)
    except ValidationError as errors:
        error = errors.errors()[0]
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if error["type"] == "extra_forbidden":
            problem = "unknown key"
        elif error["type"] != "value_error" and isinstance(error["input"], str | int | float):
            problem += f", not {error['input']}"
        key = ".".join(map(str, error["loc"]))
        raise InputError(": ".join(str(part) for part in (source, key, problem) if part)) from errors
