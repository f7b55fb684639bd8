name: office_caltech
description: Ten kinds of object in four image domains, each class against the rest, on coarse grids.
seed: 0
keep_scores: false
task:
  name: office_caltech
algorithms:
  - {name: PBGD3, params: &intercept {fit_intercept: true}, grid: {omega: &weights [1, 100, 1e4]}}
  - {name: SVM, grid: {C: [0.1, 1, 10]}}
  - {name: PBDA, params: *intercept, grid: {omega: *weights, A: [1, 100]}}
  - {name: DALC, params: *intercept, grid: {B: *weights, C: [0.01, 1]}}
