name: moons
description: The paper's rotated moons, with an RBF kernel and every hyperparameter at 1.
seed: 0
repeats: 10
task:
  name: moons
  angles: [10, 20, 30, 40, 50]
algorithms:
  - {name: PBGD3, select: none, params: &rbf {kernel: rbf, gamma: 1}}
  - {name: PBDA, select: none, params: *rbf}
  - {name: DALC, select: none, params: *rbf}
