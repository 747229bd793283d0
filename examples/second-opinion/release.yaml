# A judge decides nothing here until it is validated against people's labels.
version: 1
require_validated_evaluators: true
rules:
  - {id: score-went-up, kind: superiority, metric: faithfulness}
  - {id: more-answers-pass, kind: superiority, metric: faithfulness_passed}
