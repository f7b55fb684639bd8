name: spectral_encoder
description: SpectralDALC on the words and a pretrained encoder's vectors. It needs the extra `text`.
seed: 0
keep_scores: false
task:
  name: amazon_text
  encoder: intfloat/e5-small-v2
  pairs: [books->kitchen, dvd->electronics, electronics->books, kitchen->dvd]
algorithms:
  - SpectralDALC
