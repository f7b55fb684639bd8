name: spectral_vote
description: SpectralDALC as a member of AutoAdapt's vote.
seed: 0
keep_scores: false
task:
  name: amazon5k
  scored_on: target
  pairs: [books->kitchen, dvd->electronics, electronics->books, kitchen->dvd]
algorithms:
  - AutoAdapt
  - {name: AutoAdapt, label: with-SpectralDALC, params: {pac_bayes: [SpectralDALC]}}
