name: pacs
description: The twelve pairs of PACS, on the vectors of a frozen image encoder.
# It needs the extra `images`, and the images as pacs/domain/class/file in --data-dir or $PACDA_DATA.
seed: 0
task:
  name: images
  folder: pacs
  domains: [art_painting, cartoon, photo, sketch]
algorithms:
  - {name: sklearn.linear_model.LogisticRegression, label: Logistic, params: {max_iter: 1000}}
  - AutoAdapt
