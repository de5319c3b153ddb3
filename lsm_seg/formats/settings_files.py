"""YAML files that users edit, read into validated settings with messages that name the key."""

from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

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


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema: YAML would read a class `no` as false, and 010 as 8."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file, its scalars still text."""
    try:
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
