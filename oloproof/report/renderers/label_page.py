"""A label sheet as a page, on which one case is labelled at a time."""

import hashlib

from oloproof.judges.preference_labels import ANSWER_COLUMNS
from oloproof.judges.sheet_files import LabelSheet, escape_rows
from oloproof.report.renderers.templating import render_scripted_page
from oloproof.safe_text import escape_controls


def render_sheet(sheet: LabelSheet, file_stem: str) -> str:
    """Return the page. Its button saves a CSV file named for `file_stem`, which `labels import` reads."""
    key_columns = [name for name in ("run_id", "criterion", "case_id", "trial", "draw") if name in sheet.rows]
    keys = escape_rows(sheet.rows.select(key_columns))
    identity = f"{file_stem}\n{sheet.labeller}\n{keys.write_csv()}"
    data = {
        "storageKey": "oloproof-" + hashlib.sha256(identity.encode()).hexdigest()[:24],
        "fileName": f"{file_stem}-labels.csv",
        "columns": [*key_columns, sheet.label_column, "labelled_by", "note"],
        "keys": keys.rows(),
        "caseIds": list(map(escape_controls, sheet.rows["case_id"])),
        "headings": sheet.content_columns,
        "texts": sheet.rows.select(sheet.content_columns).rows(),
        "answerHeadings": ANSWER_COLUMNS,
        "choices": sheet.choices,
    }
    return render_scripted_page("labelling.html", "labelling.js", sheet=sheet, data=data)
