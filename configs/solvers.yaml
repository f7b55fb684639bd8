name: solvers
description: What early stopping does to each learner, under both solvers on the same coarse grid.
# Converged fits take many times as long, so this has three folds.
seed: 0
keep_scores: false
task:
  name: amazon
algorithms:
  - &pbda
    name: PBDA
    label: PBDA-paper
    folds: 3
    grid: {omega: &low {log: [1e-2, 1e6, 5]}, A: &high {log: [1, 1e8, 5]}}
  - {<<: *pbda, label: PBDA-converged, params: {solver: converged}}
  - &dalc
    name: DALC
    label: DALC-paper
    folds: 3
    grid: {B: *high, C: *low}
  - {<<: *dalc, label: DALC-converged, params: {solver: converged}}
