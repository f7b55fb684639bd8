name: spectral_shares
description: SpectralDALC where the target's class shares are not the source's.
seed: 0
keep_scores: false
task:
  name: amazon5k
  scored_on: target
  pairs: [books->kitchen, dvd->electronics, electronics->books, kitchen->dvd]
  target_share: [0.2, 0.8]
algorithms:
  - SVM
  - SpectralDALC
  - AutoAdapt
