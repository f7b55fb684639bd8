name: skada_suite
description: The tasks of the standard suite, with three of skada's adapters.
# This needs `pip install skada`.
seed: 0
keep_scores: false
task:
  name: suite
algorithms:
  - {name: skada_columns.Adapted, label: CORAL, params: {adapter: CORALAdapter}}
  - {name: skada_columns.Adapted, label: Subspaces, params: {adapter: SubspaceAlignmentAdapter}}
  - {name: skada_columns.Adapted, label: Transport, params: {adapter: OTMappingAdapter}}
