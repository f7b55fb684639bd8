name: restarts
description: Whether restarts help non-convex PBGD3 to beat the convex one, and whether they help DALC.
seed: 0
keep_scores: false
task:
  name: amazon
algorithms:
  - {name: PBGD3, label: PBGD3-convex}
  - {name: PBGD3, label: PBGD3-restarts, params: {convex: false, n_restarts: 4}}
  - &dalc
    name: DALC
    grid: {B: {log: [1, 1e8, 5]}, C: {log: [1e-2, 1e6, 5]}}
  - {<<: *dalc, label: DALC-restarts, params: {n_restarts: 4}}
