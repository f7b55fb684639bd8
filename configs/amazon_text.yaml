name: amazon_text
description: The twelve pairs as raw reviews, with two untuned source-only baselines beside AutoAdapt.
seed: 0
task:
  name: amazon_text
algorithms:
  - {name: sklearn.linear_model.LogisticRegression, label: Logistic, params: {max_iter: 1000}}
  # HistGradientBoostingClassifier. Of a text, it sees the source's 500 commonest terms.
  - {name: pacda.experiment.boosting.boosting, label: Boosting}
  - AutoAdapt
