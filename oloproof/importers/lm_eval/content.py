"""The question, answer and reference in a row of an lm-eval samples file."""

from oloproof.importers.content.fields import Record, get_path_value, to_list
from oloproof.importers.content.records import CaseContent
from oloproof.importers.content.text_format import format_value
from oloproof.ingest.record_batches import to_finite_float


def extract_content(sample: Record) -> CaseContent:
    arguments, responses, target = sample.get("arguments"), to_list(sample.get("resps")), sample.get("target")
    judge_paths = to_list(sample.get("metrics"))
    requests = list(arguments.values()) if isinstance(arguments, dict) else []
    prompts = list(dict.fromkeys(format_value(get_path_value(request, "arg_0")) for request in requests))
    continuations = [get_path_value(request, "arg_1") for request in requests]
    if not any(isinstance(continuation, str) for continuation in continuations):
        return CaseContent(sample, prompts, responses, target, judge_paths)
    # In a log-likelihood task the model generates no text, so its answer is its ranking of the continuations.
    choices = [format_value(continuation).strip() for continuation in continuations]
    if len(set(choices)) < 2:
        return CaseContent(sample, prompts, None, target, judge_paths)
    scored_choices = []
    for response, choice in zip(responses, choices, strict=False):
        log_likelihood = to_finite_float(get_path_value(response, "0.0"))
        if log_likelihood is not None:
            scored_choices.append((log_likelihood, choice))
    ranking = [f"{choice} (log-likelihood {value:.3g})" for value, choice in sorted(scored_choices, reverse=True)]
    choice_by_index = {str(index): choice for index, choice in enumerate(choices)}
    return CaseContent(sample, prompts, ranking, choice_by_index.get(str(target), target), judge_paths)
