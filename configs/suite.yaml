name: suite
description: AutoAdapt beside a tuned source-only model, with one set of defaults on every kind of task.
seed: 0
keep_scores: false
task:
  name: suite
algorithms:
  - name: sklearn.linear_model.LogisticRegression
    label: Logistic
    params: {max_iter: 1000}
    grid: {C: {log: [1e-3, 1e3, 7]}}
  - AutoAdapt
