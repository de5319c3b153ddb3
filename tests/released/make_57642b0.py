"""Write what commit 57642b0 added to the public names and stored formats. Never run it with later code.

    git worktree add ../released 57642b0
    PYTHONPATH=../released python tests/released/make_57642b0.py

It needs the torch extra.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
from cases import FILES, HERE, flags, run, signature
from lsm_seg.evidence.network import load_network
from lsm_seg.fitting.refiner import architecture, training
from PIL import Image

import lsm_seg
from lsm_seg.cli.main import SUBCOMMANDS


def write_interface():
    names = [name for name in lsm_seg.__all__ if not name.endswith(("Error", "Warning"))]
    interface = {
        "python": {name: signature(name) for name in names},
        "commands": {command: flags(command) for command in SUBCOMMANDS},
    }
    sections = (
        f' "{title}": {{\n'
        + ",\n".join(f'  "{name}": {json.dumps(row)}' for name, row in rows.items())
        + "\n }"
        for title, rows in interface.items()
    )
    (HERE / "interface.json").write_text("{\n" + ",\n".join(sections) + "\n}\n", "utf-8")


def write_network():
    """It is narrow, to be small. The checkpoint is that of the same command, stopped after its first step."""
    architecture.WIDTHS = (6, 6, 6, 6, 6)
    save = training._save

    def save_and_keep(path, header, learner):
        save(path, header, learner)
        if header["step"] == 1:
            shutil.copy(path, "stopped.checkpoint.npz")

    training._save = save_and_keep
    run("train refiner --images photos --truth truth --start random --steps 150 -o network/mine.yaml")
    Path("stopped.checkpoint.npz").rename("network/stopped.checkpoint.npz")
    for record in Path("network").glob(".*.lsm"):
        record.unlink()
    inputs = np.random.default_rng(0).normal(size=(12, 16, 32)).astype(np.float32)
    mask = np.array(Image.open("mask.png")) == 20
    result = lsm_seg.segment(Image.open("scene.png"), mask, model="network/mine.yaml")
    outputs = load_network("network/mine.onnx")(inputs)
    np.savez_compressed("network/answers.npz", outputs=outputs, labels=result.labels.astype(np.uint8))


if __name__ == "__main__":
    os.chdir(FILES)
    write_interface()
    write_network()
