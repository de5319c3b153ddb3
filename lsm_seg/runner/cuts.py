"""A cut's files: the cut-out, beside what `infer` writes."""

import numpy as np

from lsm_seg.engine.cutting import MODEL, Cutting
from lsm_seg.engine.matting import cutout_picture
from lsm_seg.engine.prepare import timed
from lsm_seg.runner.destination import Destination
from lsm_seg.runner.outputs import result_files
from lsm_seg.runner.panel import draw_panel
from lsm_seg.runner.records import Record
from lsm_seg.runner.result_records import result_record

OUTPUTS = ("labels", "marginals", "entropy", "panel", "cutout")
_TOL = 1e-3
_MOST_LISTED = 100  # More marked pixels than this are strokes.


def write_cut(job: Destination, cutting: Cutting, seconds: dict[str, float]) -> Record:
    with timed(seconds, "inference"):
        result = cutting.result
    assert result is not None
    scene, prompts = cutting.scene, cutting.prompts
    files = result_files(result, scene.classes, OUTPUTS)
    files["panel.png"] = draw_panel(scene, cutting.config, result)
    files["cutout.png"] = cutout_picture(scene, result)
    listed = np.column_stack([prompts.places[:, ::-1], prompts.labels])
    settings = {
        "model": MODEL,
        "box": None if prompts.box is None else prompts.box[:, ::-1].ravel().tolist(),
        "points": listed.tolist() if len(listed) <= _MOST_LISTED else None,
        "marked_pixels": len(listed),
        "corrects_a_mask": prompts.mask is not None,
    }
    record = result_record(scene, result, _TOL)
    record |= {"seconds": seconds, "settings": settings, "key": None, "outputs": OUTPUTS}
    job.write(files, record)
    return record
