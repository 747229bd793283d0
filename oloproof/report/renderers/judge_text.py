"""Each step of validating a judge as terminal text, ending with the next command."""

from collections.abc import Sequence
from pathlib import Path

from oloproof.model.criterion import CriterionKind
from oloproof.model.judge import EvaluatorStatus
from oloproof.report import commands
from oloproof.report.judge_data import PAGE_SUFFIXES, ExportedSheetData, StoredLabelsData, ValidationData
from oloproof.report.messages import judge, validation_advice
from oloproof.report.messages.names import format_sample_size
from oloproof.report.number_format import NumberFormat, format_case_value, format_percent
from oloproof.report.renderers.terminal_layout import align_columns, wrap_sentences
from oloproof.safe_text import escape_controls, format_count

_INDENT = "  "


def render_exported_sheet(sheet: ExportedSheetData) -> str:
    sample = sheet.samples[0]
    summary = f"{format_sample_size(sample.unlabelled, sample.groups)} drawn at random"
    if len(sheet.samples) > 1:
        summary += ", with a row for each of the two runs"
    if sample.identical:
        summary += f". It leaves out {format_count(sample.identical, 'drawn case')} that both runs answered alike"
    paths = [Path(path) for path in sheet.sheet_paths]
    is_page = paths[0].suffix.lower() in PAGE_SUFFIXES
    lines = [
        f"Wrote {', '.join(map(escape_controls, sheet.sheet_paths))}: {summary}.",
        *wrap_sentences(validation_advice.describe_undersized_sheet(sample)),
        *wrap_sentences(*_describe_labelling(sheet, is_page)),
    ]
    if sheet.has_content and paths[0].suffix.lower() not in (*PAGE_SUFFIXES, ".xlsx"):
        lines.append(f"To label in the terminal: {commands.format_fill_labels(sheet.sheet_paths[0], sheet.paths)}")
    filled_paths = [f"{path.stem}-labels.csv" for path in paths] if is_page else sheet.sheet_paths
    labeller = None if sheet.has_labellers else commands.NAME_PLACEHOLDER
    lines.append(f"Next: {commands.format_import_labels(filled_paths, sheet.paths, labeller)}")
    return "\n".join(lines)


def _describe_labelling(sheet: ExportedSheetData, is_page: bool) -> list[str]:
    criterion = sheet.samples[0].criterion
    label = f"a number from {criterion.low:g} to {criterion.high:g}"
    if len(sheet.choices) == 2:
        label = " or ".join(sheet.choices)
    label += " under 'score'" if criterion.kind is CriterionKind.SCORE else " under 'passed'"
    if sheet.has_content:
        instruction = f"Read each answer on the sheet, and write {label}."
        hint = "The sheet holds your questions and answers, so share it only as you would the export."
    else:
        instruction = f"Read each answer in your own tool, without looking at the judge's, and write {label}."
        hint = "To have a tool's questions and answers on the sheet, name its export with --with."
    if criterion.is_preference:
        label = f"{', '.join(sheet.choices[:-1])} or {sheet.choices[-1]} under 'winner'"
        instruction = f"Read both answers, which are in a random order, and write {label}."
        if not sheet.has_content:
            instruction = f"Read both answers in your own tool, without looking at the judge's, and write {label}."
            hint = "People will know which is the candidate's. To hide that, name the run's export with --with."
    if is_page:
        instruction = "Open it in a browser. Its button saves the labels as a CSV file."
    return [instruction, "Label every row: one left empty counts against the judge.", hint]


def render_stored_labels(result: StoredLabelsData) -> str:
    lines = []
    for sample in result.samples:
        labels, criterion_name = format_count(sample.labels, "label"), escape_controls(sample.criterion.name)
        line = f"Read {labels} of {criterion_name} for {sample.run}"
        if sample.unlabelled:
            line += f"; {format_count(sample.unlabelled, 'drawn case')} with no label in this sheet"
        lines.append(f"{line}.")
    lines.append(f"Stored {format_count(result.new, 'new label')}.")
    if unblinded_count := sum(sample.swayed for sample in result.samples):
        lines += wrap_sentences(
            f"{format_count(unblinded_count, 'label')} moved towards the judge after the disagreements were shown: "
            "kept, but not counted as blind."
        )
    if not all(sample.blind for sample in result.samples):
        lines += wrap_sentences(
            "Labels that neither come from a drawn sheet nor cover every case do not measure a judge.",
            "If these cases were picked at random, import them again with --random-sample.",
        )
    for criterion in dict.fromkeys(sample.criterion for sample in result.samples if sample.blind):
        lines.append(f"Next: {commands.format_validate(criterion, result.paths)}")
    return "\n".join(lines)


def render_validation(validation: ValidationData) -> str:
    criterion, check = validation.criterion, validation.check
    evaluator = escape_controls(criterion.name)
    if criterion.judge_description:
        evaluator += f", judge {escape_controls(criterion.judge_description)}"
    cases, runs = format_sample_size(check.labelled, check.groups, "labelled case"), len(validation.runs)
    lines = [
        *wrap_sentences(judge.describe_recall(check, criterion)),
        f"Evaluator {criterion.evaluator_id}: {evaluator}",
        f"{cases} from {format_count(runs, 'run')}, with {format_percent(check.thresholds.level)} confidence intervals",
        *align_columns(judge.build_measure_table(check), _INDENT),
        *wrap_sentences(
            validation_advice.describe_rater_agreement(validation.raters),
            judge.describe_overfitting_risk(validation.versions),
        ),
    ]
    if check.unlabelled:
        unlabelled = format_count(check.unlabelled, "drawn case")
        lines.append(f"{unlabelled} with no label counted at the worst for the judge.")
    if confusion := check.counts.confusion:
        lines += ["", *align_columns(judge.build_confusion_table(confusion), _INDENT)]
    if validation.disagreeing:
        lines += ["", *_format_disagreements(validation)]
    lines += ["", *_format_conclusion(validation), f"Next: {validation_advice.suggest_next_step(validation)}"]
    return "\n".join(lines)


def _format_disagreements(validation: ValidationData) -> list[str]:
    distance = "" if validation.check.counts.confusion else " by a quarter of the scale or more"
    rows = [
        (
            escape_controls(answer["case_id"]),
            answer["run"],
            f"judge {format_case_value(validation.criterion, answer['judge'])}",
            f"people {format_case_value(validation.criterion, answer['people'])}",
        )
        for answer in validation.disagreements
    ]
    lines = [f"They disagree{distance} on {format_count(validation.disagreeing, 'answer')}:"]
    lines += align_columns(rows, _INDENT)
    if validation.disagreeing > len(rows):
        lines.append(f"{_INDENT}All of them: {commands.format_disagreements_query(validation.paths)}")
    return lines


def _format_conclusion(validation: ValidationData) -> list[str]:
    if validation.validated:
        return [f"Validated. Commit {escape_controls(validation.judges_path)}: it is all that CI needs."]
    lines = ["Not validated. The earlier validation is revoked." if validation.revoked else "Not validated."]
    for paragraph in validation_advice.describe_shortfalls(validation.check):
        lines += wrap_sentences(paragraph, indent=_INDENT)
    return lines


def render_evaluators(statuses: Sequence[EvaluatorStatus]) -> str:
    if not statuses:
        return "There are no evaluators yet. Import a run with `oloproof scores import FILE`."
    agreement_format = NumberFormat(decimals=1, is_percent=True)
    rows = [("id", "criterion", "kind", "judge", "status", "labels", "agreement")]
    for status in statuses:
        criterion, check = status.criterion, status.check
        rows.append(
            (
                criterion.evaluator_id,
                escape_controls(criterion.name),
                criterion.kind,
                escape_controls(criterion.judge_description) or "-",
                status.state,
                str(check.labelled if check else 0),
                agreement_format.format_interval(check.agreement) if check else "-",
            )
        )
    return "\n".join(align_columns(rows))
