name: wine
description: Good wines against the rest, from red to white and back.
seed: 0
task:
  name: wine
algorithms:
  - {name: PBGD3, params: &intercept {fit_intercept: true}}
  - {name: SVM, grid: {C: {log: [1e-3, 10, 9]}}}
  - name: PBDA
    params: *intercept
    grid: {omega: &low {log: [1e-2, 1e6, 9]}, A: &high {log: [1, 1e8, 9]}}
  - {name: DALC, params: *intercept, grid: {B: *high, C: *low}}
