# The paper's rotated moons: an RBF kernel with gamma = 1, and every other hyperparameter at 1.
name: moons
seed: 0
repeats: 10
task:
  name: moons
  angles: [10, 20, 30, 40, 50]
algorithms:
  - {name: PBGD3, select: none, params: &rbf {kernel: rbf, gamma: 1}}
  - {name: PBDA, select: none, params: *rbf}
  - {name: DALC, select: none, params: *rbf}
