name: encoder_shifts
description: The text tasks of `shifts`, with a pretrained encoder beside the words.
# It needs the extra `text`. The rows have the same names and seeds as in `shifts`.
seed: 0
task:
  name: suite
  tasks:
    - <<: &public {name: domains, dataset: shifts, max_rows: 8000, text: text, encoder: intfloat/e5-small-v2}
      title: sentences
      names: [text, label]
      label: label
      files: {amazon: amazon_sentences.txt, imdb: imdb_sentences.txt, yelp: yelp_sentences.txt}
      pairs: [amazon->yelp, imdb->amazon, yelp->imdb]
    - <<: *public
      title: spam
      label: type
      positive: spam
      files:
        sms: sms_spam.csv
        youtube: {file: Youtube-Spam-Dataset.csv, rename: {CONTENT: text, CLASS: type}, classes: {0: ham, 1: spam}}
      pairs: [sms->youtube, youtube->sms]
    - <<: *public
      title: nusax
      encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
      label: label
      drop: [id]
      files:
        indonesian: indonesian_train.csv
        javanese: javanese_test.csv
        buginese: buginese_test.csv
        english: english_train.csv
        indonesian_test: indonesian_test.csv
      pairs: [indonesian->javanese, indonesian->buginese, english->indonesian_test]
algorithms:
  - {name: sklearn.linear_model.LogisticRegression, label: Logistic, params: {max_iter: 1000}}
  - AutoAdapt
