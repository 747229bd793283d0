-- the cases that pass and fail most often in turn over the imports with a tag, by default branch=main (tag, criterion)
WITH verdicts AS (
    -- A case with trials passes if all of them do. A score counts in a run if it is at an end of its scale.
    SELECT criterion, evaluator_id, system, case_id, list((value = score_max)::INTEGER ORDER BY imported_at) AS seen
    FROM scores JOIN criteria USING (run_id, criterion) JOIN (
        -- The runs of one file are a microsecond apart, and each has a history of its own.
        SELECT run_id, max(imported_at) AS imported_at,
            CASE WHEN count(*) OVER (
                ORDER BY epoch_us(max(imported_at)) RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING
            ) > 1 THEN any_value(name) END AS system
        FROM imports
        WHERE tags[split_part(coalesce($tag::VARCHAR, 'branch=main'), '=', 1)]
            = regexp_replace(coalesce($tag::VARCHAR, 'branch=main'), '^[^=]*=', '')
        GROUP BY run_id, tags
    ) USING (run_id)
    WHERE (kind = 'pass_fail' AND value IS NOT NULL OR kind = 'score' AND value IN (score_min, score_max))
        AND ($criterion::VARCHAR IS NULL OR criterion = $criterion)
    GROUP BY criterion, evaluator_id, system, case_id
)
SELECT criterion, case_id, len(list_filter(range(1, len(seen)), lambda i: seen[i] <> seen[i + 1])) AS flips,
    list_sum(seen)::BIGINT AS passes, len(seen) AS runs, system, evaluator_id
FROM verdicts
-- One flip is a lasting change.
WHERE flips > 1
ORDER BY flips DESC, criterion, case_id, system, evaluator_id
