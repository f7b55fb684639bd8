name: spectral
description: SpectralDALC on the twelve pairs of Table 1.
seed: 0
task:
  name: amazon
algorithms:
  - SpectralDALC
