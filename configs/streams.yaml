name: streams
description: Three streams with 100 labels a batch, for a frozen, a refitted and an updated model.
seed: 0
task:
  name: suite
  # The files are in the order of time. Dropped columns are identifiers or dates, or leak the label.
  tasks:
    - <<: &stream {name: stream, dataset: shifts, batches: 20, source_batches: 2, max_rows: 2000, labels_per_batch: 100}
      title: bank  # Moro, Cortez and Rita, 2014; UCI
      file: bank-full.csv
      label: y
      drop: [duration, month, day]
    - <<: *stream
      title: electricity  # Harries, 1999; Gama et al., 2004
      file: elec.csv
      label: class
    - <<: *stream
      title: beijing  # Liang et al., 2015; UCI
      file: pollution.csv
      label: pm2.5
      positive_above: 75
      drop: ['No', year, month, day]
algorithms:
  - {name: AutoAdapt, label: Frozen, stream: frozen}
  - {name: AutoAdapt, label: Refit, stream: refit}
  - {name: AutoAdapt, label: Update, stream: update}
