"""The one table of the flags that need or exclude each other."""

from collections.abc import Set

from w2vcli.errors import SettingError

# Each feature's prerequisite, and the rest of the message.
_PREREQUISITES = {
    "--resume": ("--checkpoint", "; give its path"),
    "--classes": ("--output", "; give its path"),
    **dict.fromkeys(["--freeze", "--init-weight"], ("--init-from", "; give its path")),
    **dict.fromkeys(["--minn", "--maxn", "--bucket"], ("--subwords", "; give that too")),
    **dict.fromkeys(
        ["--add-context", "--save-context"], ("negative sampling", ", but --negative is 0")
    ),
    **dict.fromkeys(
        [
            "--checkpoint",
            "--deterministic with more than one thread",
            "--init-from",
            "--mpi",
            "--subwords",
        ],
        ("the fast engine", "; leave out --engine exact"),
    ),
}
_CONFLICTS = {("--add-context", "--subwords"): "an n-gram has no output vector"}


def validate_combination(features: Set[str]) -> None:
    for feature, (prerequisite, hint) in _PREREQUISITES.items():
        if feature in features and prerequisite not in features:
            raise SettingError(f"{feature} needs {prerequisite}{hint}")
    for (feature, other), reason in _CONFLICTS.items():
        if {feature, other} <= features:
            raise SettingError(f"{feature} does not go with {other}, since {reason}; leave one out")
