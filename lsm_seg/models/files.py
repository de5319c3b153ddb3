"""Model files: the presets inside the package, and users' own."""

from pathlib import Path
from typing import Any

import yaml

from lsm_seg._base.errors import InputError
from lsm_seg.formats.settings_files import read_yaml
from lsm_seg.models.config import ModelConfig
from lsm_seg.models.label_tree import load_tree

DEFAULT_MODEL = "auto"
_PRESETS = Path(__file__).parent / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.yaml"))


def preset_text(name: str) -> str:
    """A preset's YAML. Its first line is a comment that describes it."""
    if name not in preset_names():
        raise InputError(f"no preset is called {name!r}; choose from {', '.join(preset_names())}")
    return (_PRESETS / f"{name}.yaml").read_text(encoding="utf-8")


def read_model_file(name_or_path: str | Path) -> dict[str, Any]:
    """What a preset or a model file holds, with its tree read in."""
    path = _PRESETS / f"{name_or_path}.yaml" if name_or_path in preset_names() else Path(name_or_path)
    if not path.is_file():
        raise InputError(f"the model {name_or_path} is neither a file nor one of {', '.join(preset_names())}")
    content = read_yaml(path)
    if isinstance(content.get("tree"), str):
        content["tree"] = load_tree(content["tree"], path.parent)
    if isinstance(content.get("network"), str):
        content["network"] = str((path.parent / Path(content["network"]).expanduser()).absolute())
    for layer in layers if isinstance(layers := content.get("layers"), list) else ():
        if isinstance(layer, dict) and isinstance(backbone := layer.get("backbone"), str) and backbone:
            folder = path.parent / Path(backbone).expanduser()
            layer["backbone"] = str(folder.absolute()) if folder.is_dir() else backbone
    return content


def dump_model(config: ModelConfig) -> str:
    """A model file that needs no other file: a tree is written into it."""
    content = {"version": config.version} | config.settings()
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
