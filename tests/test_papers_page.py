import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "solvers.md").read_text("utf-8")


def test_the_page_names_only_files_and_tests_that_exist():
    files, tests = re.findall(r"`(\S+\.py)`", PAGE), re.findall(r"`(test_\w+)`", PAGE)
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert (
        files
        and [name for name in files if not any((base / name).is_file() for base in (ROOT, ROOT / "lsm_seg"))]
        == []
    )
    assert tests and [name for name in tests if f"def {name}(" not in sources] == []
