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

    _depth, decimals = 0, True

    yaml_constructors: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        tag: constructor
        if str(tag).endswith((":null", ":seq", ":map", "None"))
        else yaml.SafeLoader.construct_yaml_str
        for tag, constructor in yaml.SafeLoader.yaml_constructors.items()
    }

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
            if self.decimals and isinstance(node, yaml.SequenceNode) and _has_decimal_commas(parts):
                _refuse("its commas could be decimal ones; write them like [0.5, 1], with spaces", start)
            node.size = 1 + sum(each.size for each in parts)
            node.depth = 1 + max((each.depth for each in parts), default=0)
        if getattr(node, "size", math.inf) > _MOST_VALUES or node.depth > _MOST_DEPTH:
            _refuse(
                f"with its aliases it has over {_MOST_VALUES:,} values or {_MOST_DEPTH} levels",
                start,
            )
        return node


class _PlainLoader(_TextLoader):
    decimals = False


def _checked_parts(node: Any) -> list[Any]:
    if not isinstance(node, yaml.MappingNode):
        return node.value if isinstance(node, yaml.SequenceNode) else []
    seen = set()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            _refuse("a key must be a word", key.start_mark)
        if key.value in seen:
            _refuse(f"{key.value!r} is repeated", key.start_mark)
        seen.add(key.value)
    return [each for pair in node.value for each in pair]


def _has_decimal_commas(items: list[Any]) -> bool:
    """Whether a comma stands right between two whole numbers, unless all of the list's commas are so."""
    texts = [each.value if isinstance(each, yaml.ScalarNode) else "" for each in items]
    tight = [after.start_mark.index == before.end_mark.index + 1 for before, after in pairwise(items)]
    pairs = [",".join(pair) for pair, close in zip(pairwise(texts), tight, strict=True) if close]
    whole = [each for each in pairs if re.fullmatch(r"-?\d+,\d+(e-?\d+)?", each)]
    return any(not all(tight) or re.search(r",0\d", each) or texts[:-1] == ["0"] for each in whole)


def _refuse(problem: str, mark: Any) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def read_yaml(path: Path, decimals: bool = True) -> dict[str, Any]:
    """The mapping in a YAML file, its scalars still text. `decimals` is whether its lists may hold any."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: a file of settings may have {_MOST_BYTES // 1000} kB at most")
        content = yaml.load(text := path.read_bytes(), _TextLoader if decimals else _PlainLoader)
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
