name: no_disagreement
description: DALC without its term for the target's disagreement, with B chosen as in Table 1.
seed: 0
keep_scores: false
task:
  name: amazon
  scored_on: target
algorithms:
  - {name: DALC, label: DALC-C0, params: {C: 0}}
