name: moons50
description: The moons at 50°, with restarts, and with the kernel's width chosen.
seed: 0
repeats: 10
keep_scores: false
task:
  name: moons
  angles: [50]
algorithms:
  - &tuned {name: PBGD3, params: {kernel: rbf}, grid: {gamma: {log: [0.25, 16, 7]}}}
  - {<<: *tuned, name: PBDA}
  - {<<: *tuned, name: DALC}
  - {<<: *tuned, name: DALC, label: DALC-restarts, params: {kernel: rbf, n_restarts: 10}}
  - {<<: *tuned, label: PBGD3-oracle, select: oracle}
  - {<<: *tuned, name: PBDA, label: PBDA-oracle, select: oracle}
  - {<<: *tuned, name: DALC, label: DALC-oracle, select: oracle}
  - {name: PBDA, label: PBDA-1-restarts, select: none, params: &one {kernel: rbf, gamma: 1, n_restarts: 10}}
  - {name: DALC, label: DALC-1-restarts, select: none, params: *one}
  - {name: DALC, label: DALC-1-converged, select: none, params: {kernel: rbf, gamma: 1, solver: converged}}
