name: representation
description: The paper's learners on a learned representation, the reviews as an encoder's vectors.
# It needs the extra `text`. Nothing in the features is fitted on the rows, so the certificates may use them.
seed: 0
keep_scores: false
task:
  name: amazon_text
  encoder: intfloat/e5-small-v2
  encoder_only: true
algorithms:
  - {name: PBGD3, params: &solver {solver: converged}, grid: {omega: [1, 10, 100, 1000]}}
  - {name: PBDA, params: *solver, grid: {omega: [1, 10, 100], A: [1, 10, 100]}}
  - {name: DALC, params: *solver, grid: {B: [10, 100, 1000], C: [0.1, 1, 10]}}
  - AutoAdapt
  # Tuned for their bounds, with a prior that is learned on half of the source.
  - {name: PBGD3, label: PBGD3-bound, select: bound, params: *solver, grid: {omega: [1, 10, 100]}}
  - name: DALC
    label: DALC-bound
    select: bound
    bound: {minimise: target}
    assume: {beta: 1}
    params: *solver
    grid: {B: [10, 100], C: [1, 10]}
