name: amazon
description: The paper's Table 1. Sentiment on the twelve ordered pairs of four kinds of product.
seed: 0
task:
  name: amazon
# A bare name has the paper's selection rule with 5 folds, and the paper's grid where it gives one.
algorithms:
  - PBGD3
  - SVM
  - DASVM
  - CODA
  - PBDA
  - DALC
