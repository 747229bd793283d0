# The same rules, taking the judge at its word.
version: 1
require_validated_evaluators: false
rules:
  - {id: score-went-up, kind: superiority, metric: faithfulness}
  - {id: more-answers-pass, kind: superiority, metric: faithfulness_passed}
