name: spectral_parts
description: What SpectralDALC owes to the target's term, to its prior and to its weighting of words.
seed: 0
keep_scores: false
task:
  name: amazon
algorithms:
  - {name: SpectralDALC, label: no-disagreement, params: {C: 0}}
  - {name: SpectralDALC, label: prior-alone, params: {weighting: none}}
  - name: weighted_dalc.weighted_dalc
    label: weighting-alone
    folds: 3
    grid: {B: {log: [1, 1e8, 5]}, C: {log: [1e-2, 1e6, 5]}}
