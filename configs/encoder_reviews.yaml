name: encoder_reviews
description: The twelve pairs as raw reviews, with a pretrained encoder beside the words.
# It needs the extra `text`. `amazon_text` has the same columns with words alone.
# studies/encoder_reviews_small adds --set name=encoder_reviews_small --set task.encoder=intfloat/e5-small-v2,
# and studies/encoder_reviews_uneven --set name=encoder_reviews_uneven --set task.target_share=0.8.
seed: 0
task:
  name: amazon_text
  encoder: intfloat/e5-base-v2
algorithms:
  - {name: sklearn.linear_model.LogisticRegression, label: Logistic, params: {max_iter: 1000}}
  - AutoAdapt
