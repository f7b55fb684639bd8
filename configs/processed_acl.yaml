name: processed_acl
description: The paper's preprocessing, redone from Blitzer's original files, on coarse grids.
seed: 0
keep_scores: false
task:
  name: processed_acl
algorithms:
  - PBGD3
  - SVM
  - name: PBDA
    grid: {omega: &low {log: [1e-2, 1e6, 9]}, A: &high {log: [1, 1e8, 9]}}
  - name: DALC
    grid: {B: *high, C: *low}
