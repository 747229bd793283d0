-- each criterion's mean across runs, oldest first (criterion)
SELECT c.criterion, run_id, name, imported_at, c.mean, c.observed, c.missing, c.evaluator_id
FROM (SELECT run_id, name, imported_at, unnest(criteria) AS c FROM newest_imports)
WHERE $criterion::VARCHAR IS NULL OR c.criterion = $criterion
ORDER BY c.criterion, imported_at
