name: selection
description: The selection rules, on 9 × 9 versions of the paper's grids.
seed: 0
keep_scores: false
task:
  name: amazon
algorithms:
  - &pbda
    name: PBDA
    grid: {omega: &low {log: [1e-2, 1e6, 9]}, A: &high {log: [1, 1e8, 9]}}
  - {<<: *pbda, label: PBDA-cv, select: cv}
  - {<<: *pbda, label: PBDA-importance, select: importance}
  - {<<: *pbda, label: PBDA-smoothed, select: smoothed}
  - {<<: *pbda, label: PBDA-vote, select: vote}
  - {<<: *pbda, label: PBDA-halving, select: halving}
  - &dalc
    name: DALC
    grid: {B: *high, C: *low}
  - {<<: *dalc, label: DALC-cv, select: cv}
  - {<<: *dalc, label: DALC-importance, select: importance}
  - {<<: *dalc, label: DALC-smoothed, select: smoothed}
  - {<<: *dalc, label: DALC-vote, select: vote}
  - {<<: *dalc, label: DALC-halving, select: halving}
