"""The settings of each operation, with word2vec.c's defaults, and their ranges."""

import math
import os
from dataclasses import asdict, dataclass, fields
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, Literal, get_args

from w2vcli.errors import SettingError, translate_flag_names

MAX_SIZE = 10_000
MAX_WINDOW = 10_000
MAX_NEGATIVE = 1_000
MAX_THREADS = 1_024
MAX_EPOCHS = 1_000_000
MAX_INIT_WEIGHT = 10**9
MAX_NGRAM = 100  # characters
MAX_BUCKET = 10**8
MAX_ORDER = 10
MAX_LAMBDA = 10**9
MAX_BINS = 10**100
MAX_COUNT = 2**63 - 1

CHECKPOINT_SECONDS = 300
DEFAULT_TOP_K = 10
HISTORY_DECAY = 0.7
ANCHORS = 10_000  # frequent words are well trained, and this many fix a rotation of any usual size
ANALOGY_ROWS = 30_000  # as compute-accuracy is usually run
MIN_COVERAGE = 0.1  # a score on a smaller fraction of its test is unreliable
RELATIVE_TOLERANCE = 0.05  # a smaller decrease from the baseline passes even if it is significant

EngineName = Literal["fast", "exact"]
Formula = Literal["word2vec", "paper"]
Quoting = Literal["double", "backslash", "none"]
Weighting = Literal["mean", "sif"]

WEIGHTING: Weighting = "mean"
SIF_SMOOTHING = 1e-3  # Arora, Liang and Ma found anything from 1e-4 to 1e-3 near the best


def get_flag_name(field: str) -> str:
    return "iter" if field == "epochs" else field.replace("_", "-")


def check_range(
    flag: str, value: float | Fraction, low: float, high: float = math.inf, *, integer: bool = False
) -> None:
    if not isinstance(value, Integral if integer else Real):
        raise SettingError(f"--{flag} {value!r} is not a {'whole ' * integer}number; give one")
    if not (low <= value <= high and value != math.inf):
        expected = f"from {low:,} to {high:,}" if high < MAX_COUNT else f"of {low:,} or more"
        raise SettingError(f"--{flag} {value} is out of range; give a finite number {expected}")


@dataclass(frozen=True)
class TableFormat:
    """What the user has stated about delimited text. The rest is detected once for each file."""

    delimiter: str | None = None
    no_header: bool = False
    quoting: Quoting | None = None

    def __post_init__(self) -> None:
        delimiter = self.delimiter
        if delimiter is not None and (
            not isinstance(delimiter, str) or not delimiter or set(delimiter) & set('"\r\n\0')
        ):
            raise SettingError(
                f"--delimiter {delimiter!r} is invalid; give text with no quote or newline"
            )
        if self.quoting not in (None, *get_args(Quoting)):
            raise SettingError(
                f"--quoting {self.quoting!r} is unknown; give 'double', 'backslash' or 'none'"
            )

    @property
    def delimiter_bytes(self) -> bytes | None:
        """Spaces around a delimiter are padding. Shells pass a typed tab as backslash and t."""
        if self.delimiter is None:
            return None
        return os.fsencode(self.delimiter.replace("\\t", "\t").strip(" ") or " ")


DETECTED_FORMAT = TableFormat()


@dataclass(frozen=True)
class VocabularySettings:
    """Which words are kept, and how often each is trained and drawn as a negative."""

    min_count: int = 5
    max_vocab: int | None = None
    sample: float = 1e-3
    ns_exponent: float = 0.75
    seed: int = 0

    def __post_init__(self) -> None:
        check_range("min-count", self.min_count, 0, MAX_COUNT, integer=True)
        if self.max_vocab is not None:
            check_range("max-vocab", self.max_vocab, 1, MAX_COUNT, integer=True)
        check_range("sample", self.sample, 0)
        if self.sample >= 1:
            raise SettingError(
                f"--sample {self.sample:g} is a fraction of the corpus, so it must be under 1; "
                "give 0 for no subsampling, or divide gensim's count by the corpus's word count"
            )
        check_range("ns-exponent", self.ns_exponent, -10, 10)
        check_range("seed", self.seed, 0, 2**64 - 1, integer=True)

    @property
    def drops_last_word(self) -> bool:
        """Whether the corpus ends as word2vec.c reads it: at its last white space, with no line
        end added."""
        return False


@dataclass(frozen=True)
class SubsampleSettings(VocabularySettings):
    min_count: int = 1
    formula: Formula = "word2vec"


@dataclass(frozen=True)
class PairSettings(VocabularySettings):
    min_count: int = 1
    window: int = 5
    negative: int = 0
    unique: bool = False
    memory: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("window", self.window, 1, MAX_WINDOW)
        check_range("negative", self.negative, 0, MAX_NEGATIVE)


@dataclass(frozen=True)
class PhraseSettings:
    min_count: int = 5
    threshold: float = 100
    memory: int | None = None

    def __post_init__(self) -> None:
        check_range("min-count", self.min_count, 0, MAX_COUNT, integer=True)
        check_range("threshold", self.threshold, 0, 1e30)


@dataclass(frozen=True)
class SmoothSettings(VocabularySettings):
    min_count: int = 1
    order: int = 2
    lambda_: Fraction = Fraction(1, 2)
    bins: Literal["observed", "possible"] | int = "observed"
    method: Literal["lidstone", "kneser-ney"] = "lidstone"
    prune: tuple[int, ...] = (0,)
    memory: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("order", self.order, 1, MAX_ORDER)
        check_range("lambda", self.lambda_, 0, MAX_LAMBDA)
        if isinstance(self.bins, int):
            check_range("bins", self.bins, 1, MAX_BINS)
        for threshold in self.prune:
            check_range("prune", threshold, 0, MAX_COUNT)
        if len(self.prune) > self.order or list(self.prune) != sorted(self.prune):
            raise SettingError(
                f"--prune takes at most {self.order} counts, one for each order, that never fall: "
                "an n-gram cannot stay without its parts; give, say, 0,1"
            )

    def get_prune_threshold(self, order: int) -> int:
        return self.prune[min(order, len(self.prune)) - 1]

    def compute_probability(self, count: int, token_count: int, type_count: int) -> Fraction:
        """Lidstone's law."""
        check_range("tokens", token_count, 0 if self.lambda_ else 1, MAX_COUNT)
        check_range("types", type_count, 1, MAX_BINS)
        check_range("count", count, 0, MAX_COUNT)
        if count > token_count:
            raise SettingError(f"--count {count} is above --tokens {token_count}; check both")
        return (count + self.lambda_) / (token_count + type_count * self.lambda_)


@dataclass(frozen=True, eq=False, repr=False)
class TrainSettings(VocabularySettings):
    """A field that is not given has its default, or in a warm start the earlier model's value. So
    two objects are equal only if they were given the same fields."""

    size: int = 100
    window: int = 5
    fixed_window: bool = False
    cbow: bool = True
    hs: bool = False
    negative: int = 5
    epochs: int = 5
    alpha: float | None = None
    engine: EngineName = "fast"
    deterministic: bool = False
    init_weight: float = 1.0
    freeze: bool = False
    subwords: bool = False
    minn: int = 3
    maxn: int = 6
    bucket: int = 2_000_000

    def __new__(cls, *values: object, **named: object) -> TrainSettings:
        settings = super().__new__(cls)
        positional = [field.name for field in fields(cls)][: len(values)]
        vars(settings)["_explicit_fields"] = positional + list(named)
        return settings

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the fields that were passed. A warm start takes the others from its model."""
        return {name: getattr(self, name) for name in vars(self)["_explicit_fields"]}

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TrainSettings)
            and self.get_explicit_values() == other.get_explicit_values()
        )

    def __hash__(self) -> int:
        return hash(frozendict(self.get_explicit_values()))

    def __repr__(self) -> str:
        arguments = ", ".join(
            f"{name}={value!r}" for name, value in self.get_explicit_values().items()
        )
        return f"TrainSettings({arguments})"

    @translate_flag_names()
    def __post_init__(self) -> None:
        for name, value in self.get_explicit_values().items():
            if hasattr(value, "dtype") and hasattr(
                value, "item"
            ):  # JSON cannot encode a NumPy scalar
                vars(self)[name] = value = value.item()
            if isinstance(getattr(TrainSettings, name), bool) and value not in (False, True):
                raise SettingError(f"--{get_flag_name(name)} {value!r} is neither True nor False")
        super().__post_init__()
        check_range("size", self.size, 1, MAX_SIZE, integer=True)
        check_range("window", self.window, 1, MAX_WINDOW, integer=True)
        check_range("negative", self.negative, 0, MAX_NEGATIVE, integer=True)
        check_range("iter", self.epochs, 1, MAX_EPOCHS, integer=True)
        check_range("init-weight", self.init_weight, 0, MAX_INIT_WEIGHT)
        check_range("minn", self.minn, 1, MAX_NGRAM, integer=True)
        check_range("maxn", self.maxn, 1, MAX_NGRAM, integer=True)
        check_range("bucket", self.bucket, 1, MAX_BUCKET, integer=True)
        if self.minn > self.maxn:
            raise SettingError(f"--minn {self.minn} is above --maxn {self.maxn}; give both")
        if self.engine not in get_args(EngineName):
            raise SettingError(f"--engine {self.engine!r} is unknown; give 'fast' or 'exact'")
        if not (isinstance(self.learning_rate, Real) and 0 < self.learning_rate < math.inf):
            raise SettingError(
                f"--alpha {self.alpha!r} is out of range; give a finite rate above 0"
            )
        if not (self.hs or self.negative):
            raise SettingError(
                "--hs 0 with --negative 0 leaves nothing to train; set --hs 1 or --negative 5"
            )

    def describe(self) -> dict[str, object]:
        """Return every setting that affects the result, with its effective value."""
        return asdict(self) | {"alpha": self.learning_rate}

    @property
    def drops_last_word(self) -> bool:
        return self.engine == "exact"

    @property
    def model_name(self) -> str:
        return "cbow" if self.cbow else "skip-gram"

    @property
    def default_learning_rate(self) -> float:
        return 0.05 if self.cbow else 0.025

    @property
    def learning_rate(self) -> float:
        return self.default_learning_rate if self.alpha is None else self.alpha
