"""What `infer` does for its output folder as a whole, before the images and after them."""

from pathlib import Path

from lsm_seg._base.errors import InputError, is_disk_full, one_line
from lsm_seg.cli.batches import Batch, named_files, plan_summary, say, shown, warn
from lsm_seg.cli.summaries import tell_of_exports, tell_of_set, warn_of_faults
from lsm_seg.runner.converting import Conversion
from lsm_seg.runner.data_set import STOPPED, DataSet, note_inputs
from lsm_seg.runner.destination import locked
from lsm_seg.runner.review import Review
from lsm_seg.runner.summaries import SET_FILES, kinds_of, refined_coco, set_destination, write_set_files


class SetFiles:
    """Those that were asked for are planned at once. A file in another's way costs only a warning."""

    def __init__(self, batch: Batch, data: DataSet, conversion: Conversion | None, force: bool) -> None:
        self._batch, self._force, self._before = batch, force, data
        self._inputs, self._to = [*batch.inputs(), *named_files()], conversion.to if conversion else None
        if self._to in ("coco", "yolo") or (self._to == "png" and batch.pairing.annotation_format):
            set_destination(data, self._to, force, self._inputs)
        self._source = source = Path(batch.pairing.inputs.unary.name)
        if coco := batch.pairing.coco:
            name, file = f"{source.stem}.refined", f"{source.stem}.refined.json"
            self._refined = plan_summary(batch.folder, name, [file], source, [source], force, batch.images)
            warn_of_faults(source, [(title.name, fault) for title, fault in coco.faults.items()])

    def begin(self) -> None:
        """So that the folder knows what a stopped run has left undone."""
        if len((batch := self._batch).pending) > 1:
            note_inputs(batch.folder, batch.sources(), dict.fromkeys(batch.pending, STOPPED) | batch.failed)

    def end(self, done: int) -> None:
        batch, coco = self._batch, self._batch.pairing.coco
        if not (done or len(batch.images) > 1 or any(map(self._lacks, batch.images))):
            return
        # Or the last run to write might not be the last that looked.
        with locked(batch.folder / "summaries"):
            note_inputs(batch.folder, batch.sources(), batch.failed)
            data = DataSet(batch.folder, cocos := {self._source: coco} if coco else {})
            data = DataSet(batch.folder, cocos) if data.follow(self._before) else data
            if not (data.results or data.withdrawn or self._before.results):
                return
            if coco:
                self._refined.write({self._refined.endings[0]: refined_coco(data, coco)})
                say(f"Wrote {shown(self._refined.output(self._refined.endings[0]))}")
            review = Review(data)
            written = [kind for kind in kinds_of(data) if self._write(review, kind)]
        tell_of_exports(data, self._to)
        if len(batch.images) > 1 or "review" in written:
            tell_of_set(review, "review" in written)

    def _lacks(self, image: Path) -> bool:
        """Whether a lone image that failed is one of a set, which now has no result for it."""
        pairing, before = self._batch.pairing, self._before
        own = (each for each in before.results.values() if each["image"] == str(image))
        in_set = pairing.inputs.unary.is_folder or pairing.coco
        return bool(in_set and before.results and image.exists() and not any(map(before.is_current, own)))

    def _write(self, review: Review, kind: str) -> bool:
        force = self._force and kind in (self._to, "review", "ultralytics")
        try:
            destination = set_destination(review.data, kind, force, self._inputs)
            if write_set_files(review, kind, destination):
                say(f"Wrote {shown(destination.output(destination.endings[0]))}")
        except InputError as error:
            if kind == self._to or is_disk_full(error):
                raise
            what = "no review page is written" if kind == "review" else f"{SET_FILES[kind][0]} is not written"
            warn(f"{what}: {one_line(error)}")
            return False
        return True
