name: ablation
description: AutoAdapt with one part taken out or put in, on development tasks only.
seed: 0
keep_scores: false
task:
  name: suite
  tasks:
    - {name: amazon5k, scored_on: target, pairs: &pairs [books->kitchen, dvd->electronics, electronics->books, kitchen->dvd]}
    - {name: amazon5k, scored_on: target, pairs: *pairs, target_share: 0.8}
    - {name: amazon5k, scored_on: target, pairs: *pairs, target_share: 0.2}
    - {name: wine, pairs: red->white}
    - {name: wine, pairs: red->white, target_share: 0.8}
    - {name: wine, pairs: red->white, target_share: 0.2}
    - {name: office_caltech, pairs: [amazon->caltech, dslr->caltech, webcam->caltech]}
    - {name: moons, angles: [20, 30, 40]}
algorithms:
  - AutoAdapt
  - {name: AutoAdapt, label: no-topics, params: {n_topics: 0}}
  - {name: AutoAdapt, label: no-self-training, params: {n_rounds: 0}}
  - {name: AutoAdapt, label: no-share-estimate, params: {target_shares: source}}
  - {name: AutoAdapt, label: no-kernel, params: {curved: false}}
  - {name: AutoAdapt, label: no-trees, params: {trees: false}}
  - {name: AutoAdapt, label: no-caution, params: {cautious: false}}
  - {name: AutoAdapt, label: no-vote, params: {vote: false}}
  - {name: AutoAdapt, label: with-PBDA-DALC, params: {pac_bayes: [PBDA, DALC]}}
