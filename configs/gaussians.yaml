name: gaussians
description: The paper's two Gaussians, with linear models tuned on coarse versions of its grids.
seed: 0
repeats: 10
task:
  name: gaussians
algorithms:
  - name: PBGD3
    grid: {omega: &low {log: [1e-2, 1e6, 5]}}
  - name: PBDA
    grid: {omega: *low, A: &high {log: [1, 1e8, 5]}}
  - name: DALC
    grid: {B: *high, C: *low}
