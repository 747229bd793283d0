version: 1
deterministic: [solved]
rules:
  - {id: solves-more, kind: superiority, metric: solved}
  - {id: no-topic-breaks, kind: non_inferiority, metric: solved, margin: 0.1, per: topic}
  - {id: billing-is-reliable, metric: solved, trials: pass^3, min: 0.6, where: {topic: billing}}
  - {id: at-most-a-tenth-dearer, kind: non_inferiority, metric: cost, margin: 10%}
  - {id: answers-in-time, metric: latency, quantile: 0.95, max: 20}
