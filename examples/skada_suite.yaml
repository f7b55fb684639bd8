# The tasks of configs/suite.yaml, with three of skada's adapters. It needs `pip install skada`.
name: skada_suite
seed: 0
task:
  name: suite
algorithms:
  - {name: skada_columns.Adapted, label: CORAL, params: {adapter: CORALAdapter}}
  - {name: skada_columns.Adapted, label: Subspaces, params: {adapter: SubspaceAlignmentAdapter}}
  - {name: skada_columns.Adapted, label: Transport, params: {adapter: OTMappingAdapter}}
