"""`lsm-seg apply`."""

from pathlib import Path

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli import options
from lsm_seg.cli.batches import force_option, plan_summary, say, shown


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
    """Write a reviewed set in its inputs' format: accepted items refined, and rejected ones as they came.

    DECISIONS is the file that review.html saves.

    \b
    Examples:
      lsm-seg apply decisions.json
      lsm-seg apply decisions.json --results out --undecided reject -o reviewed
    """
    from lsm_seg.runner.decisions import ReviewedSet, read_decisions
    from lsm_seg.runner.plan import prepare_folder
    from lsm_seg.runner.records import is_as_recorded
    from lsm_seg.runner.review import REVIEW_RECORD

    results = results or (decisions.parent if (decisions.parent / REVIEW_RECORD).exists() else Path("out"))
    found = ReviewedSet(results.resolve(), output.resolve())
    found.apply(read_decisions(decisions), undecided == "accept")
    if found.folder == found.output:
        raise InputError(f"{output} holds the results that were reviewed; choose another -o")
    destination = plan_summary(
        output,
        "apply",
        found.files,
        found.folder,
        [results / REVIEW_RECORD],
        force,
        [decisions, *found.inputs],
    )
    for folder in {destination.output(name).parent for name in found.files}:
        prepare_folder(folder)
    earlier = destination.earlier() or {}
    destination.write(found.files)
    # Another decision may give a file another suffix, and its earlier one must not stay in the set.
    for name in earlier.get("files", {}).keys() - found.files.keys():
        path = destination.output(name).resolve()
        ours = earlier["image"] == str(found.folder) and path.is_relative_to(found.output)
        if (
            ours
            and path not in found.inputs
            and is_as_recorded(path, earlier["files"][name], earlier["checksums"][name])
        ):
            path.unlink()
    for warning in found.warnings:
        say(f"Warning: {warning}", warning=True)
    say(f"Wrote {found.refined} refined and {found.rejected} as they came into {shown(found.output)}")
