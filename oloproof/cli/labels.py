"""`labels export`, `labels fill`, `labels import` and `labels copy`."""

import sys
from typing import Annotated

from typer import Argument, Context, Option

import oloproof
from oloproof.cli import options, output, patterns
from oloproof.cli.exit_codes import ExitCode
from oloproof.model.store_paths import StorePaths
from oloproof.report import commands
from oloproof.safe_text import escape_controls, format_count


def export_labels(
    context: Context,
    runs: Annotated[list[str], Argument(metavar="RUN [RUN]")],
    criterion: Annotated[str, Option(metavar="NAME")],
    output_path: Annotated[str, Option("--out", metavar="FILE", help="The sheet to write: .csv, .xlsx or .html.")],
    sample_size: Annotated[
        int, Option("--sample", metavar="N", help="How many cases; a larger N extends a smaller one.")
    ] = commands.DEFAULT_SAMPLE_SIZE,
    seed: Annotated[int, Option(metavar="S")] = 0,
    export_files: Annotated[
        list[str] | None,
        Option(
            "--with",
            metavar="FILE",
            callback=patterns.expand_files,
            help="A run's export: show its questions and answers.",
        ),
    ] = None,
    extra_fields: Annotated[
        list[str] | None, Option("--show", metavar="FIELD", help="Also show this field of each case.")
    ] = None,
    labellers: Annotated[
        list[str] | None, Option("--labeller", metavar="NAME", help="Split the cases, with a sheet for each name.")
    ] = None,
    overlap: Annotated[int, Option(metavar="N", help="How many cases every labeller gets.")] = 0,
    store: options.Store = None,
    judges: options.Judges = None,
) -> None:
    """Write a blind random sample for people to label."""
    with output.display_progress():
        sheet = oloproof.export_labels(
            *runs,
            criterion=criterion,
            sample=sample_size,
            out=output_path,
            seed=seed,
            with_files=export_files or (),
            show=extra_fields or (),
            labellers=labellers or (),
            overlap=overlap,
            judges=judges,
            store=options.resolve_store(context, store),
        )
    drawn_count = sheet.samples[0].unlabelled
    if drawn_count < sample_size and not sheet.samples[0].identical:
        output.print_note(f"There are only {drawn_count} cases to draw, so the sheet holds them all.")
    print(sheet.to_text())


def fill_labels(
    context: Context,
    sheet: Annotated[str, Argument(metavar="SHEET", callback=patterns.expand_file)],
    by: Annotated[str, Option(metavar="NAME", help="Who is labelling.")],
    store: options.Store = None,
) -> int:
    """Label a sheet in the terminal, saving after each answer."""
    from oloproof.cli import label_prompts

    paths = StorePaths(options.resolve_store(context, store))
    resume_command = commands.format_fill_labels(sheet, paths, by)
    if sys.stdin is not None and sys.stdin.isatty():
        ask = label_prompts.prompt_on_terminal
    else:
        output.print_note("There is no terminal, so answers are read from standard input, one a line.")
        ask = label_prompts.read_piped_response
    try:
        result = oloproof.fill_labels(sheet, by=by, ask=ask, store=paths.store)
    except KeyboardInterrupt:
        print(f"\nStopped. Your answers are saved in {escape_controls(sheet)}.\nNext: {resume_command}")
        return ExitCode.INTERRUPTED
    output.print_note("")
    print(f"{escape_controls(sheet)} has labels on {result.labelled:,} of {format_count(result.rows, 'row')}.")
    if result.conflicts:
        print(f"Not saved: {format_count(result.conflicts, 'answer')}, where someone else changed the row first.")
    if result.labelled < result.rows:
        print("Label every row: one left empty counts against the judge.")
    if result.remaining:
        print(f"Next: {resume_command}")
    else:
        print(f"Next: {commands.format_import_labels([sheet], paths, 'THEIR_NAME' if result.anonymous else None)}")
    return ExitCode.SUCCESS


def import_labels(
    context: Context,
    files: Annotated[list[str], Argument(metavar="FILE...", callback=patterns.expand_files)],
    by: Annotated[str | None, Option(metavar="NAME", help="Who labelled rows that do not say.")] = None,
    run: Annotated[str | None, Option(metavar="RUN", help="The run, for labels made elsewhere.")] = None,
    random_sample: Annotated[
        bool, Option("--random-sample", help="Vouch that they are a blind random sample.")
    ] = False,
    encoding: options.Encoding = "utf-8",
    store: options.Store = None,
) -> None:
    """Store all of the filled sheets, in CSV or .xlsx, or none of them."""
    store = options.resolve_store(context, store)
    with output.display_progress():
        result = oloproof.import_labels(
            *files, by=by, run=run, random_sample=random_sample, encoding=encoding, store=store
        )
    print(result.to_text())


def copy_labels(
    context: Context,
    source: Annotated[str, Argument(metavar="FROM_RUN")],
    target: Annotated[str, Argument(metavar="TO_RUN")],
    store: options.Store = None,
) -> None:
    """Carry labels to a run that holds the same answers, graded again."""
    with output.display_progress():
        result = oloproof.copy_labels(source, target, store=options.resolve_store(context, store))
    print(result.to_text())
