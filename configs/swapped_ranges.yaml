name: swapped_ranges
description: PBDA on the paper's ranges of omega and A, and with the two ranges swapped, on 9 × 9 grids.
seed: 0
task:
  name: amazon
algorithms:
  - name: PBDA
    grid: {omega: &low {log: [1e-2, 1e6, 9]}, A: &high {log: [1, 1e8, 9]}}
  - name: PBDA
    label: PBDA-swapped
    grid: {omega: *high, A: *low}
