import pytest

from lsm_seg.evaluation.cross_validation import read_grids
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
        *(
            (f"gamma: {each}", "decimal ones")
            for each in ("[0,5, 1,5]", "[0,05,1]", "[0,5]", "[1, 2,5]", "[0,5, 1.5]")
        ),
        ("a: " + "[" * 5000, "50 deep"),
        ("a: &a [*a]", "with its aliases"),
        ("a: &a [1]\n? *a\n: 1", "a key must be a word"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
            "100,000 values",
        ),
        ("#" * 300_000, "200 kB"),
        ("beta: !!python/name:print", "line 1: could not determine a constructor"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text, "utf-8")
    with refused(message):
        read_yaml(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("values", "message"),
    [("[0,5,1,5]", "repeats a value"), (str(list(range(1, 101))), "1,000,000 settings")],
)
def test_a_grid_is_refused_before_it_is_written_out(tmp_path, values, message):
    (tmp_path / "grid.yaml").write_text(
        f"models:\n  pair:\n    gamma: {values}\n    theta: {values}\n    epsilon: {values}"
    )
    with refused(message):
        read_grids([tmp_path / "grid.yaml"])


def test_tags_and_tight_lists_leave_the_text_to_the_schema(tmp_path):
    (tmp_path / "a.yaml").write_text("a: !!int x\nb: [0.5,1, 2.5]\nc: [1,5,10]")
    assert read_yaml(tmp_path / "a.yaml") == {"a": "x", "b": ["0.5", "1", "2.5"], "c": ["1", "5", "10"]}
