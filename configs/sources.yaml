name: sources
description: Each kind of product in turn is the target, and the other three are the sources.
seed: 0
keep_scores: false
task:
  name: amazon5k
  pairs: rest
algorithms:
  - SVM
  - {name: AutoAdapt, label: AutoAdapt-even, params: {weigh_sources: false}}
  - AutoAdapt
