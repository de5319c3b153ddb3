import pytest

from lsm_seg.formats.settings_files import read_yaml
from tests.scenes import refused

TEXT = "beta: 12.5\nclasses:\n  - café\n  - no\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_editors_file_reads_alike(tmp_path, encoding):
    (tmp_path / "a.yaml").write_text(TEXT, encoding, newline="\r\n")
    assert read_yaml(tmp_path / "a.yaml") == {"beta": "12.5", "classes": ["café", "no"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("  ", "\t"), "line 3: .* tabs"),
        (TEXT.replace(": ", ":\xa0"), "no-break spaces"),
        (TEXT + "beta: 1", "line 5: 'beta' is repeated"),
        ("beta: !!python/name:print", "line 1: could not determine a constructor"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text, "utf-8")
    with refused(message):
        read_yaml(tmp_path / "a.yaml")
