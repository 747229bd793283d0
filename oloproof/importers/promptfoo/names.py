"""Names for promptfoo's providers and prompts that are stable across exports and contain no content or credentials."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from oloproof.ingest.case_ids import compute_digest
from oloproof.ingest.metric_names import is_name

_URL_OR_COMMAND = re.compile(
    r"(?P<scheme>exec|file|python|golang|ruby|package|webhook|https?|wss?):|.*?(://|@[\w-]+\.)", re.IGNORECASE
)
_SECRET_WORD = "(key|token(?!s)|secret|password|auth|sig)"
_CREDENTIAL = re.compile(rf"(?<=//)[^/\s]*@|{_SECRET_WORD}[\w-]{{0,30}}[= ][^&\s]*", re.IGNORECASE)
_SECRET_SETTING = re.compile(f"{_SECRET_WORD}|headers|basePath|^env$", re.IGNORECASE)
_PROMPT_FILE = re.compile(
    r"(?:(?P<label>[^:\n]{1,100}): )?(?P<directory>[^\s{}]{0,500}[/\\])?"
    r"(?P<file>[\w.-]{1,60}\.(?:txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s|sh|rb)(?::\w{1,40})?)(?:: |\Z)"
)
_ABSOLUTE_DIRECTORY = re.compile(r"file://(/|[A-Za-z]:[/\\])(.*[/\\])?")
_MAX_DIGESTED_CHARS = 2000


class Provider(msgspec.Struct, gc=False):
    id: Any = None
    label: Any = None


class Prompt(msgspec.Struct, gc=False):
    label: Any = None
    raw: Any = None


def _compute_short_digest(value: Any) -> str:
    return compute_digest(value)[:8]


def remove_checkout_path(value: Any) -> Any:
    """Return `value`, or for an absolute `file://` URL, which promptfoo makes of a relative one, only its file name."""
    match = _ABSOLUTE_DIRECTORY.match(value) if isinstance(value, str) else None
    return f"file://{value[match.end() :]}" if match else value


def _to_provider_name(text: str) -> str:
    """Return a provider id without its query. A URL or a command becomes a digest that ignores credentials."""
    url_match = _URL_OR_COMMAND.match(text)
    without_query = re.split(r"\?[\w-]+=", text)[0]
    has_flags = re.search(r"(^|\s)--?\w", without_query)
    if not url_match and not has_flags and is_name(without_query):
        return without_query
    scheme = url_match["scheme"] if url_match else None
    return f"{(scheme or 'provider').lower()}-{_compute_short_digest(_CREDENTIAL.sub('', text[:_MAX_DIGESTED_CHARS]))}"


def get_judge_name(provider: Any) -> str | None:
    """Return the name for the id of a grading `provider`. Its other settings may hold keys, and are never read."""
    if isinstance(provider, dict):
        provider = provider.get("id") or provider.get("text") or provider.get("label") or provider.get("modelName")
    if isinstance(provider, dict):
        provider = provider.get("id")
    return _to_provider_name(remove_checkout_path(provider)) if provider and isinstance(provider, str) else None


def _list_prompt_names(prompt: Prompt) -> list[str]:
    """Return candidate names for `prompt`, the most readable first.

    The label of an unlabelled prompt is its text, preceded by the path of its file if it has one.
    """
    label, raw = str(prompt.label or ""), str(prompt.raw or "")
    digest_name = f"prompt-{_compute_short_digest(label)}"
    if label != raw and not label.startswith("exec:") and (match := _PROMPT_FILE.match(label)):
        location_digest = _compute_short_digest([match["label"], match["directory"]])
        return [match["file"], f"{match['file']}-{location_digest}", digest_name]
    may_be_content = label == raw or (" " in label and (label in raw or raw == "[prompt stripped]"))
    if re.fullmatch(r"[\w .-]{1,40}", label) and is_name(label) and not may_be_content:
        return [label, digest_name]
    return [digest_name]


def _choose_unique_names(candidates: dict[str, list[str]]) -> dict[str, str]:
    """Return the first of each key's `candidates` that no other key has, or else its last."""
    counts = Counter(name for names in candidates.values() for name in set(names))
    return {key: next((name for name in names if counts[name] == 1), names[-1]) for key, names in candidates.items()}


def _remove_secrets(settings: Any) -> Any:
    if isinstance(settings, dict):
        return {key: _remove_secrets(value) for key, value in settings.items() if not _SECRET_SETTING.search(key)}
    return _CREDENTIAL.sub("", settings) if isinstance(settings, str) else settings


def build_system_names(systems: Sequence[tuple[Provider, Prompt]], provider_configs: Any) -> list[str]:
    """Name each of `systems` by its provider, its prompt, or both. Systems that cannot be told apart share a name.

    `provider_configs` is the config's list of providers, whose settings separate those with one id and no label.
    """
    names_by_label = _choose_unique_names({str(prompt.label): _list_prompt_names(prompt) for _, prompt in systems})
    prompts = [names_by_label[str(prompt.label)] for _, prompt in systems]
    providers = [_to_provider_name(str(provider.label or provider.id or "provider")) for provider, _ in systems]
    pair_counts = Counter(zip(providers, prompts, strict=True))
    ambiguous_providers = {provider for (provider, _), count in pair_counts.items() if count > 1}
    prompt_count = len(names_by_label)
    if isinstance(provider_configs, list) and len(provider_configs) * prompt_count == len(systems):
        for index, provider in enumerate(providers):
            if provider in ambiguous_providers:
                # promptfoo orders systems by provider, then by prompt.
                settings = _remove_secrets(provider_configs[index // prompt_count])
                providers[index] = f"{provider}-{_compute_short_digest(settings)}"
    if len(set(providers)) == len(systems):
        return providers
    if len(set(providers)) == 1:
        return prompts
    return [f"{provider}-{prompt}" for provider, prompt in zip(providers, prompts, strict=True)]
