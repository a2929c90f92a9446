"""The largest things that mvgen accepts. Anything beyond them is refused at once."""

MAX_CHANNELS = 100_000
MAX_STREAMED_CHANNELS = 10_000  # of a fit from chunks, which holds a few p x p matrices
MAX_CLASSES = 10_000
MAX_STEPS = 100
MAX_POLYNOMIAL_ORDER = 30  # of Detrend and SavGol
MAX_SAVGOL_WINDOW = 2_001
MAX_TREE_NODES = 10_000_000  # over all the trees of a forest
MAX_MODEL_BYTES = 2**30  # a model file, once unpacked
MAX_DESCRIPTION_BYTES = 2**25  # the JSON in a model file
