"""AutoAdapt's hand-set numbers, in the order of its steps. Those of the class shares are in `pacda.shift.calibration`.

They were set on the development tasks that docs/autoadapt.md lists under "Protocol", and one set serves every task.
A heading names the kind of task on which its step acts. A pair is a ramp: no evidence at its first value, full
evidence at its second, and a straight line between.
"""

# Large samples. These limit time and memory.
MOST_ROWS = 100_000  # of the sources, and of the target; a larger sample is subsampled
RARE_CLASS_ROWS = 1000  # subsampling leaves each class about this many rows
ROWS_TO_CHOOSE = 10_000  # a kernel or columns; on so many, two standard errors of a gain are under CLEAR_GAIN
ROWS_A_FIT = 20_000  # if a fold has more, each of a member's fits learns from one fold, and their mean from all
ROWS_A_TREE = 10_000  # each tree of a forest draws so many, if the source has over ROWS_A_FIT
IDLE_SPLITS = 0.1  # of such a source, trees skip the least used indicators, which have this share of a trial's splits

# Counts and topics: reviews and other texts.
FLOOR_SHARE = 0.05  # a column may be a count if this share of the rows is at its floor
FEWEST_COUNTS = 100  # with fewer columns that are mostly at their floor, none is taken for a count
ROWS_A_TOPIC = 20  # at most one topic for so many rows
MOST_TOPIC_TERMS, MOST_TOPIC_ROWS = 5000, 50_000  # limit the cost of the SVD
TOPIC_LENGTH = 0.6  # the root mean square length of a row's topics, beside counts of length 1

# Intensities: digits.
FEWEST_INTENSITIES = 40  # columns
LEAST_AT_FLOOR = 0.05  # if a typical column has a smaller share of its values at its minimum, it has no true zero
MOST_AT_FLOOR = 0.75  # with a larger share, the columns are counts

# RBF features: the moons and the tables.
N_LANDMARKS = 400  # rows with as many columns get none, since they would add little
ROWS_A_LANDMARK = 5  # a landmark is a mean of rows, so that a model file holds no training row
CLEAR_RATIO, CLEAR_GAIN = 0.7, 0.02  # an error is clearly lower if it is under this ratio, and lower by this much

# The source-only vote: the tables and the generated shifts.
MOST_TREE_COLUMNS, FEWEST_TREE_ROWS = 200, 100  # wider or shorter tables get no trees
BRIER_POWER = 12  # a member whose Brier score is 6% above the best gets half the weight
BRIER_FLOOR = 0.02  # is added to each score, so that nearly perfect members count alike
LEAST_SKILL = 1e-3  # of a Brier skill score, so that members that are all no better than guessing count alike
LEAST_LOGISTIC_WEIGHT = 0.3  # beside 1 for the best member, since only the logistic regression extrapolates
LEAST_PROBABILITY = 0.01  # is added to a forest's or a user's probabilities, so that none can veto a class

# Label shift: the resampled reviews and wines, and the generated shifts.
EXPLAINED_SHIFT = 0.6, 0.9  # the share of the mean row's move that other class shares explain
NOTABLE_SHIFT = 0.1  # a change of class shares by more than this, in total variation, gets a note

# Self-training: the 33 tasks of `shifts`.
FEWEST_ADAPTING_ROWS = 30  # of each domain
MOST_SELF_TRAINED = 0.95  # its share of the vote, with full evidence
INFORMEDNESS = 0.25, 0.5  # Youden's J of the ridge model on the source
N_CUES = 20, 50  # the effective number of features that mark the classes; tables have up to 20, and texts hundreds
COUNTS_OVER_NUMBERS = 0.5, 1  # the spread of the scores that comes from counts, over that from numbers
AGREEMENT = 0.1, 0.35  # the correlation between halves of the features on the target, over that on the source
NEAR_BOUNDARY = 0.08, 0.05  # the share of rows near the boundary; a bell curve that is cut in half has 0.16
PAC_BAYES_SHARE = 0.15  # of the vote, for each of PBDA and DALC if they are asked for

# Label propagation: the moons.
N_NEIGHBOURS = 10
MOST_GRAPH_ROWS = 3000  # more rows are smoothed in random groups, which keeps the cost linear
SMOOTHING = 1000.0  # the weight of the graph's Laplacian, beside 1 for a row's own probabilities
MOST_LEAK = 0.1  # classes are clusters if smoothing moves less than this of the source's labels to other classes
CLUSTER_LEAD = 0.15  # how much more probability a class needs in its own cluster than in any other

# Embeddings: six pairs of PACS, as DINOv2's vectors, with the target whole and with classes cut or left out.
LEAST_BETWEEN_CLASSES = 0.1  # the share of the variance; the images have over 0.13, and embedded reviews about 0.05
FEWEST_DIRECTIONS = 10  # the effective number within the classes; the images have over 20, and the gas sensors 3
EMBEDDING_PENALTY = 3.0  # of the ridge model, on rows of length 1
SHARPNESS = 15.0  # turns its scores, and cosines, into log-probabilities
FROM_NEIGHBOURS = 0.8  # the part of a row's label that comes from its neighbours
ONE_WAY_EDGE = 0.05  # the weight of a neighbour, beside 1 more if that is mutual
LEAN = 0.7, 1.3  # the length of the target's mean score over the spread of its scores; a single class has 1 or more
SPREAD_KEPT = 0.6, 0.9  # that spread over the source's; a single class keeps about half of it, or less
FEW_ROWS = 3  # a class with this many target rows counts half in the mean of the classes
CUT_RATIO = 0.65, 0.1  # the weight of the edges between classes, over that under the source-only model's labels

# Target labels.
TARGET_LABEL_WEIGHT = 3.0  # of a labelled target row, beside 1 for a source row
FADED_SOURCE_WEIGHT = 0.02  # of a source row, in a member that is to follow the target
OFFSET_VARIANCE = 0.1  # of the Gaussian prior on each class's offset
LABEL_NOISE = 0.05  # the assumed chance that a label was drawn at random, so that no one label rules a member out
OUTLYING_MEAN = 5  # standard errors between the labelled rows' mean and the others', past which it warns

# A text's words beside its embedding: books→kitchen, kitchen→books and electronics→dvd.
CLEAR_LEAD = 0.75  # of the vote; an encoder with less, as on Javanese, teaches the words its mistakes
CO_TRAINED_SHARE, CO_TRAINED_PENALTY = 0.25, 3.0  # the part of its weight that the encoder yields to words it taught
