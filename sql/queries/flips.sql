-- cases whose verdict changes from run to run under one judge, most often first (criterion)
WITH verdicts AS (
    -- A case with trials passes if all of them do.
    SELECT criterion, evaluator_id, case_id, list((value = 1)::INTEGER ORDER BY imported_at) AS seen
    FROM scores JOIN criteria USING (run_id, criterion) JOIN runs USING (run_id)
    WHERE kind = 'pass_fail' AND value IS NOT NULL AND ($criterion::VARCHAR IS NULL OR criterion = $criterion)
    GROUP BY criterion, evaluator_id, case_id
    HAVING min(value) < 1 AND max(value) = 1
)
SELECT criterion, case_id, len(list_filter(range(1, len(seen)), lambda i: seen[i] <> seen[i + 1])) AS flips,
    list_sum(seen)::BIGINT AS passes, len(seen) AS runs, evaluator_id
FROM verdicts
ORDER BY flips DESC, criterion, case_id, evaluator_id
