"""Cached access to the store's labels, and to the scores that they label."""

from collections.abc import Iterable
from functools import cached_property

import polars as pl

from oloproof.judges import answers, case_attributes
from oloproof.judges.score_digest import compute_digest_prefix
from oloproof.model.criterion import Criterion
from oloproof.model.run import Run, RunImport
from oloproof.store import labels as label_store
from oloproof.store import records
from oloproof.store.directory import Store

_CacheKey = tuple[str, str]
"""A run id and a criterion name."""


class LabelRepository:
    """The labels in `store`, or none if that is None.

    Labels apply to every run that has the same scores under their criterion, so a run that is saved again in another
    format keeps them. Every `RunImport` that a method is given must have its `means`.
    """

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._score_digests: dict[_CacheKey, str] = {}
        self._trials: dict[_CacheKey, pl.DataFrame] = {}
        self._attributes: dict[_CacheKey, pl.DataFrame] = {}
        self._answers: dict[tuple[str, str, bool], pl.DataFrame | None] = {}

    @cached_property
    def stored_labels(self) -> dict[tuple[str, ...], pl.DataFrame]:
        """The labels, blind or not, by the run id and criterion name under which they were imported."""
        if self._store is None:
            return {}
        return label_store.load_labels(self._store).partition_by("run_id", "criterion", as_dict=True)

    @cached_property
    def labelled_runs(self) -> dict[str, RunImport]:
        """The newest import of each run in `stored_labels`, in order of run id."""
        run_ids = {run_id for run_id, _ in self.stored_labels}
        if self._store is None or not run_ids:
            return {}
        imports = sorted(records.list_newest_imports(self._store), key=lambda run: run.id)
        return {run.id: run for run in imports if run.id in run_ids}

    def list_blind_labelled_runs(self, criterion: Criterion) -> list[RunImport]:
        """Return the runs for which blind labels were imported under the evaluator of `criterion`."""
        matches = []
        for run in self.labelled_runs.values():
            labels = self.stored_labels.get((run.id, criterion.name))
            if labels is not None and run.run.criteria[criterion.name] == criterion and labels["blind"].any():
                matches.append(run)
        return matches

    def load_trials(self, run: RunImport, criterion_name: str) -> pl.DataFrame:
        """Return `case_id`, `trial` and `value` of every row of `run` under one criterion."""
        key = run.id, criterion_name
        if key not in self._trials:
            self._trials[key] = answers.load_trials(self._open_run(run), criterion_name)
        return self._trials[key]

    def load_attributes(self, run: RunImport, criterion_name: str) -> pl.DataFrame:
        """Return the group and slices of each case of `run` under one criterion."""
        key = run.id, criterion_name
        if key not in self._attributes:
            self._attributes[key] = case_attributes.load_attributes(self._open_run(run), criterion_name)
        return self._attributes[key]

    def _open_run(self, run: RunImport) -> Run:
        if self._store is None or run.run.parts:
            return run.run
        return records.open_import(self._store, run).run

    def join_groups(self, rows: pl.DataFrame, runs: Iterable[RunImport], criterion_name: str) -> pl.DataFrame:
        """Add to `rows` each case's `group`, from the first of `runs` in which it has one."""
        attribute_frames = (self.load_attributes(run, criterion_name) for run in runs)
        group_frames = [frame.select("case_id", "group") for frame in attribute_frames if "group" in frame]
        return case_attributes.join_attributes(rows, group_frames)

    def digest_scores(self, run: RunImport, criterion_name: str) -> str:
        """Return a digest of the criterion's evaluator and of its scores in `run`, independent of order and format."""
        key = run.id, criterion_name
        if key not in self._score_digests:
            row_digest = answers.digest_rows(self.load_trials(run, criterion_name))
            self._score_digests[key] = compute_digest_prefix(run, criterion_name) + row_digest
        return self._score_digests[key]

    def _has_equal_scores(self, first: RunImport, second: RunImport, criterion_name: str) -> bool:
        if compute_digest_prefix(first, criterion_name) != compute_digest_prefix(second, criterion_name):
            return False
        return self.digest_scores(first, criterion_name) == self.digest_scores(second, criterion_name)

    def find_labels(self, run: RunImport, criterion_name: str) -> pl.DataFrame | None:
        """Return the labels that apply to `run` under one criterion, or None if there are none.

        They are its own, and for each case where it has no blind label, those of other runs with equal scores.
        """
        labels = self.stored_labels.get((run.id, criterion_name))
        for other_run in self.labelled_runs.values():
            other_labels = self.stored_labels.get((other_run.id, criterion_name))
            if other_labels is None or other_run.id == run.id:
                continue
            if not self._has_equal_scores(other_run, run, criterion_name):
                continue
            if labels is None:
                labels = other_labels
            else:
                blind_labels = labels.filter("blind").drop_nulls("value")
                labels = labels.vstack(other_labels.join(blind_labels, on="case_id", how="anti"))
        return labels

    def find_answers(self, run: RunImport, criterion_name: str, is_uniform: bool = False) -> pl.DataFrame | None:
        """Return the frame of `answers.build_answers` for the blind labels of `run`, or None if it has none.

        They include no case that was drawn for its judge's score. With `is_uniform` they are a random sample of the
        whole run, and so leave out a draw that skipped identical answers too.
        """
        key = run.id, criterion_name, is_uniform
        if key not in self._answers:
            self._answers[key] = None
            if (labels := self.find_labels(run, criterion_name)) is not None:
                scope = ["paired_draw"] if is_uniform else ["paired_draw", "case_id"]
                is_skipped = pl.col("is_identical").any().over(scope) | pl.col("is_extra")
                labels = labels.filter("blind", pl.col("paired_draw").is_null() | ~is_skipped)
                if labels.height:
                    self._answers[key] = answers.build_answers(labels, self.load_trials(run, criterion_name))
        return self._answers[key]

    def find_scored_answers(self, criterion: Criterion) -> pl.DataFrame | None:
        """Return the answers that the evaluator of `criterion` scored in all its labelled runs, with `run` and `group`.

        A preference also has `longer`. Return None if none of those answers was drawn.
        """
        runs = self.list_blind_labelled_runs(criterion)
        frames = []
        for run in runs:
            if (run_answers := self.find_answers(run, criterion.name)) is None:
                continue
            if criterion.is_preference:
                sides = answers.load_longer_sides(self._open_run(run), criterion.name)
                run_answers = run_answers.join(sides, on="case_id", how="left")
            frames.append(run_answers.with_columns(run=pl.lit(run.id)))
        if not frames:
            return None
        scored_answers = pl.concat(frames, how="diagonal").drop_nulls("judge")
        if not scored_answers["drawn"].any():
            return None
        return self.join_groups(scored_answers, runs, criterion.name)
