name: bounds
description: Models tuned for their bounds, on the twelve pairs of reviews.
# Every term is kept, with a weight of 0 or 1, so that no feature is fitted on the rows of the bounds.
seed: 0
keep_scores: false
task:
  name: processed_acl
  min_count: 1
  weighting: binary
algorithms:
  - {name: PBGD3, label: PBGD3-zero-prior, select: bound, bound: {prior_share: 0}, grid: &omega {omega: [0.1, 1, 10, 100]}}
  - {name: PBGD3, select: bound, grid: *omega}
  - name: DALC
    select: bound
    bound: {minimise: target}
    assume: {beta: 1, lambda_rho: 0}
    grid: {B: [1, 10, 100, 1000], C: [0.1, 1, 10, 100]}
