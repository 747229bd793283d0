version: 1
growing: true
deterministic: [correct]
rules:
  - {id: answers-more, kind: superiority, metric: correct}
