name: seeds
description: PBDA and DALC as in Table 1, with two further draws of the folds.
seed: 1
repeats: 2
keep_scores: false
task:
  name: amazon
algorithms:
  - PBDA
  - DALC
