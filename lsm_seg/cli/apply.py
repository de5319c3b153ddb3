"""`lsm-seg apply`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli import options
from lsm_seg.cli.batches import force_option, named_files, say, shown, warn


@click.command()
@click.argument("decisions", type=options.FILE)
@click.option(
    "--results",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of review.html.  [default: that of DECISIONS if it is one, or else out]",
)
@click.option(
    "--undecided",
    type=click.Choice(["accept", "reject"]),
    default="accept",
    show_default=True,
    help="What becomes of the items without a decision.",
)
@options.output_option("reviewed")
@force_option
def command(decisions: Path, results: Path | None, undecided: str, output: Path, force: bool) -> None:
    """Give back a reviewed set as it came, with only the accepted pixels changed.

    DECISIONS is the file that review.html saves.

    \b
    Examples:
      lsm-seg apply decisions.json
      lsm-seg apply decisions.json --results out --undecided reject -o reviewed
    """
    from lsm_seg.runner.data_set import REVIEW_RECORD, DataSet
    from lsm_seg.runner.decisions import read_decisions
    from lsm_seg.runner.plan import check_plan, name_summary, prepare_folder
    from lsm_seg.runner.reviewed_set import ReviewedSet

    results = results or (decisions.parent if (decisions.parent / REVIEW_RECORD).exists() else Path("out"))
    if results.resolve() == output.resolve():
        raise InputError(f"{output} holds the results that were reviewed; choose another -o")
    with TemporaryDirectory() as work:
        found = ReviewedSet(DataSet(results.resolve()), output.resolve(), Path(work))
        found.apply(read_decisions(decisions), undecided == "accept")
        planned = name_summary(
            prepare_folder(output), "apply", found.files, results, [results / REVIEW_RECORD], force
        )
        # What an earlier run gave back of an input that has since gone may be all that is left of it.
        check_plan(
            [destination := replace(planned, is_set=not found.missing)], [*found.inputs, *named_files()]
        )
        destination.write(found.files)
    for warning in found.warnings:
        warn(warning)
    if withdrawn := found.data.withdrawn:
        first = Path(withdrawn[0]["image"]).name
        say(f"Images that are no longer in the set are left out: {len(withdrawn)}, such as {first}")
    counts, fate = found.counts, "refined" if undecided == "accept" else "as they came"
    say(
        f"Wrote {len(found.files)} files into {shown(found.output)}: {counts['accepted']} accepted, "
        f"{counts['rejected']} rejected, {counts['undecided']} undecided ({fate}), {counts['unchanged']} "
        f"unchanged, {counts['failed']} failed"
    )
    if found.missing:
        raise InputError(f"{len(found.missing)} of the inputs are left out: {found.missing[0]}")
