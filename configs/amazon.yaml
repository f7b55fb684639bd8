# The paper's Table 1: sentiment on the twelve ordered pairs of four kinds of product.
# A bare name has the paper's grid and selection rule, with 5 folds.
name: amazon
seed: 0
task:
  name: amazon
algorithms:
  - PBGD3
  - SVM
  - PBDA
  - DALC
