-- the newest decision of each rule on each run, newest first (rule)
SELECT decided_at, run_id, name, rule, metric, state, reasons, gate
FROM decisions JOIN runs USING (run_id)
WHERE $rule::VARCHAR IS NULL OR rule = $rule
QUALIFY row_number() OVER (PARTITION BY run_id, rule ORDER BY decided_at DESC) = 1
ORDER BY decided_at DESC, name, rule
