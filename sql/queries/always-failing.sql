-- cases that fail in every run that scored them (criterion)
SELECT criterion, case_id, count(value) AS runs
FROM scores JOIN criteria USING (run_id, criterion)
WHERE kind = 'pass_fail' AND ($criterion::VARCHAR IS NULL OR criterion = $criterion)
GROUP BY criterion, case_id
HAVING max(value) = 0
ORDER BY runs DESC, criterion, case_id
