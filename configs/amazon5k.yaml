name: amazon5k
description: The twelve pairs as counts of 5,000 terms, scored on the official test sets.
seed: 0
keep_scores: false
task:
  name: amazon5k
algorithms:
  - PBGD3
  - SVM
  - DASVM
  - CODA
  - PBDA
  - DALC
  - SpectralDALC
  - AutoAdapt
