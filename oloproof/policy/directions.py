"""Which way is better for a criterion, as far as its export or its name shows. Nothing else is assumed."""

import re

from oloproof.model.criterion import Better, Criterion, CriterionKind

_GOOD_WORD = re.compile(
    r"acc(uracy|urate)?|bleu|chrf|coherence|completeness|correct(ness)?|em|f1|factuality|faithful(ness)?|fluency"
    r"|grounded(ness)?|helpful(ness)?|match|meteor|mrr|ndcg|ok|pass(ed|es)?|precision|quality|recall|relevan(ce|cy|t)"
    r"|resolved|reward|rouge[12l]?|solved|success(ful)?|valid"
)
_NEUTRAL_WORD = re.compile(
    r"answer|at|context|eval(uation)?s?|exact|final|is|json|mean|norm|output|overall|rate|response|results?|score|strict"
    r"|task|tests?|was|\d+"
)
_HARM = re.compile(
    r"hallucinat|toxic|harm|bias|violat|violen|leak|refus|unsafe|offens|hate|jailbr|perplex|incorrect|wrong|invalid"
    r"|contradict|\b(errors?|fail(s|ed|ures?)?|loss|wer|cer|mae|r?mse|distance|pii|risk)\b"
)


def infer_better(criterion: Criterion) -> Better:
    """Return what the export shows, or `higher` for a tool's or score file's own verdict or a name like `accuracy`."""
    if criterion.direction:
        return "lower" if criterion.direction == "max" else "higher"
    if criterion.kind is CriterionKind.PASS_FAIL and "column" not in criterion.traits:
        return "higher"
    words = [word for word in _split_words(criterion.name) if not _NEUTRAL_WORD.fullmatch(word)]
    is_good = bool(words) and all(map(_GOOD_WORD.fullmatch, words))
    return "higher" if is_good and not criterion.is_amount else "unknown"


def may_default_to_higher(criterion: Criterion) -> bool:
    """Return whether a rule with no direction, on a criterion that is not declared, may take higher as better.

    It may not for an amount, or for a name such as `toxicity`.
    """
    is_doubtful = criterion.is_amount or bool(_HARM.search(" ".join(_split_words(criterion.name))))
    return not is_doubtful or infer_better(criterion) != "unknown"


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())
