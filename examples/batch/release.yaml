version: 1
deterministic: [tests_pass]
rules:
  - {id: more-tests-pass, kind: superiority, metric: tests_pass}
