"""Install lsm-seg as users do, outside the checkout, and run `demo` and `infer` from it.

    python scripts/check_package.py python3.10 python3.13

For each Python, it installs a wheel built from this repository's last commit, and then that commit from its
git URL, with no compiler within reach. The wheel runs from a read-only installation, with no kernel compiled
yet. The first Python, which should be the oldest, also runs it with every requirement at its lower bound.
Needs Linux or macOS, git and a package index; as root it needs util-linux's setpriv too.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path
from tempfile import TemporaryDirectory

REPOSITORY = Path(__file__).resolve().parents[1]
GIT_URL = f"git+{REPOSITORY.as_uri()}"
# Root writes into read-only folders unless it gives up this capability.
AS_ANY_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@dataclass(frozen=True)
class Installation:
    folder: Path

    @property
    def venv(self) -> Path:
        return self.folder / "venv"

    def create(self, python: str) -> None:
        subprocess.run([python, "-m", "venv", self.venv], check=True)
        # The commands below see only this folder, so they find no compiler. pip calls these two.
        for tool in ("git", "uname"):
            (self.venv / "bin" / tool).symlink_to(shutil.which(tool))

    def run(self, *command: str | Path, prefix: Sequence[str] = ()) -> None:
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTHON", "LSM_SEG", "NUMBA")) and name not in ("CC", "CXX")
        }
        environment |= {
            "PATH": str(self.venv / "bin"),
            "NUMBA_CACHE_DIR": str(self.folder / "compiled"),
            "LSM_SEG_CACHE": str(self.folder / "stages"),
        }
        words = [*prefix, *map(str, command)]
        words[0] = shutil.which(words[0]) if prefix else words[0]
        subprocess.run(words, cwd=self.folder, env=environment, check=True)

    def pip(self, action: str, *arguments: str | Path) -> None:
        self.run("pip", action, "-qq", "--disable-pip-version-check", "--only-binary=:all:", *arguments)

    def use(self, name: str) -> None:
        """Run the two first commands, the second on the first one's marginals, and check their results."""
        start = time.perf_counter()
        self.run("lsm-seg", "demo", "-o", name, prefix=AS_ANY_USER)
        middle = time.perf_counter()
        arguments = [f"{name}/demo.png", "--unary", f"{name}/demo.marginals.npy", "-o", f"{name}/again"]
        self.run("lsm-seg", "infer", *arguments, prefix=AS_ANY_USER)
        for folder in (self.folder / name, self.folder / name / "again"):
            record = json.loads((folder / "demo.json").read_text())
            if not (record["converged"] and (folder / "demo.panel.png").stat().st_size):
                sys.exit(f"{folder} holds no finished result")
        print(f"== {name}: first demo {middle - start:.0f} s, infer {time.perf_counter() - middle:.1f} s")

    def check_wheel(self, wheel: Path) -> None:
        self.pip("install", wheel)
        (marker,) = self.venv.glob("lib/*/site-packages/lsm_seg/py.typed")
        subprocess.run(["chmod", "-R", "a-w", self.venv], check=True)
        try:
            probe = f"import os, sys; sys.exit(os.access({str(marker.parent)!r}, os.W_OK))"
            self.run("python", "-c", probe, prefix=AS_ANY_USER)
            self.use("read-only-wheel")
        finally:
            subprocess.run(["chmod", "-R", "u+w", self.venv], check=True)

    def check_lowest(self, wheel: Path) -> None:
        (metadata,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
        required = [line for line in PathDistribution(metadata).requires if "extra ==" not in line]
        self.pip("install", "--no-compile", wheel, *(line.replace(">=", "==") for line in required))
        self.use("lowest-versions")

    def test(self, wheel: Path) -> None:
        """The test suite, against the installed wheel."""
        self.pip("install", f"{wheel}[test]")
        self.run("git", "clone", "--quiet", REPOSITORY, "clone")
        shutil.rmtree(self.folder / "clone" / "lsm_seg")
        self.run("python", "-m", "pytest", "-q", "clone")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pythons", nargs="*", default=[sys.executable], metavar="PYTHON")
    parser.add_argument("--tests", action="store_true", help="also run the test suite against the wheel")
    parser.add_argument("--only-lowest", action="store_true", help="check the lower bounds and nothing else")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder and leave it there")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with TemporaryDirectory() as temporary:
        root = Path(arguments.keep or temporary).resolve()
        lowest = Installation(root / "lowest")
        lowest.create(arguments.pythons[0])
        lowest.pip("wheel", "--no-deps", GIT_URL)
        (wheel,) = lowest.folder.glob("lsm_seg-*-py3-none-any.whl")
        lowest.check_lowest(wheel)
        for number, python in enumerate([] if arguments.only_lowest else arguments.pythons):
            print(f"== {python}")
            installation = Installation(root / str(number))
            installation.create(python)
            installation.check_wheel(wheel)
            if arguments.tests:
                installation.test(wheel)
            installation.pip("install", "--force-reinstall", "--no-deps", GIT_URL)
            installation.use("git-url")
    print("== All installations work.")


if __name__ == "__main__":
    main()
