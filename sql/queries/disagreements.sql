-- where the judge and people differ, widest gap first (criterion)
WITH answers AS (
    SELECT run_id, criterion, case_id, trial, avg(value) AS people, count(*) AS labels FROM labels
    WHERE $criterion::VARCHAR IS NULL OR criterion = $criterion
    GROUP BY ALL
)
SELECT run_id, criterion, case_id, avg(trials.value) AS judge, people, labels, answers.trial
FROM answers JOIN trials USING (run_id, criterion, case_id)
WHERE answers.trial IS NULL OR answers.trial = trials.trial
GROUP BY run_id, criterion, case_id, people, labels, answers.trial
HAVING abs(judge - people) > 1e-9
ORDER BY abs(judge - people) DESC, run_id, criterion, case_id
