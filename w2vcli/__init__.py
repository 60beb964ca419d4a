"""word2vec for the shell, make and cron. The names in `__all__` are the Python interface."""

from w2vcli._version import __version__ as __version__
from w2vcli.errors import UnknownWordError, W2VError, W2VWarning
from w2vcli.progress import Progress

# The command line imports this package too, and must not pay for importing NumPy.
lazy from w2vcli.api import Recommender, Vectors, load, train
lazy from w2vcli.settings import TrainSettings

__all__ = [
    "Progress",
    "Recommender",
    "TrainSettings",
    "UnknownWordError",
    "Vectors",
    "W2VError",
    "W2VWarning",
    "load",
    "train",
]
