name: own_column
description: Two columns of one's own beside DALC, on the two Gaussians.
repeats: 5
task: gaussians
algorithms:
  - name: sklearn.linear_model.LogisticRegression
    label: Logistic
    grid: {C: [0.1, 1, 10]}
  - name: self_training.SelfTraining  # the module beside this file
    label: Self-training
    grid: {C: [0.1, 1, 10], share: [0.3, 0.9]}
  - name: DALC
    select: none
