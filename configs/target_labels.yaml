name: target_labels
description: Fifty labelled target rows, never scored on, left unused, used alone, and beside the source.
seed: 0
keep_scores: false
repeats: 3
task:
  name: amazon5k
  target_labels: 50
algorithms:
  - {name: AutoAdapt, label: No-labels}
  - {name: sklearn.linear_model.LogisticRegression, label: Fifty-logistic, labels: target, grid: {C: [1, 10, 100]}}
  - {name: AutoAdapt, label: Fifty-alone, labels: target}
  - {name: AutoAdapt, label: Both, labels: both}
