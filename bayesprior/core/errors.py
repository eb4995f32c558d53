"""The errors that bayesprior raises in place of a number it cannot stand behind."""

import json
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

_MOST_CHOICES_SHOWN = 20


def keyword(name: str, value: Any = None) -> str:
    """An argument in the message of a `DataError`, with the value to give it if there is one."""
    return f"\0{name}={'' if value is None else json.dumps(value, ensure_ascii=False)}\0"


class BayesPriorError(Exception):
    """Base of every refusal by this package."""


class ModelError(BayesPriorError, ValueError):
    """The model has no defined evidence, or the candidates cannot be compared."""


class DataError(BayesPriorError, ValueError):
    """The data are unreadable, ambiguous or past a stated limit.

    In ``marked``, each `keyword` stands between NULs, for the command line to spell as its flag.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message.replace("\0", ""))
        self.marked = message


class ConvergenceError(BayesPriorError):
    """A sampler or optimiser fell short of its checks within its budget."""


class EvidenceError(BayesPriorError):
    """The estimate of the evidence cannot be trusted.

    Attributes
    ----------
    estimate : Evidence or None
        The rejected estimate with its diagnostics, where one was reached.
    """

    def __init__(self, message: str, estimate: Any = None) -> None:
        super().__init__(message)
        self.estimate = estimate


class NotIdentifiedWarning(UserWarning):
    """Many values fit the data equally well, and the prior has chosen among them."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parents[1]),))


def unknown_choice(kind: str, found: object, choices: Iterable[object]) -> str:
    """Word the message for a name that is not among the valid ones."""
    valid = list(choices)
    listed = ", ".join(map(repr, valid[:_MOST_CHOICES_SHOWN]))
    if len(valid) > _MOST_CHOICES_SHOWN:
        listed += f" and {len(valid) - _MOST_CHOICES_SHOWN} more"
    by_text = {str(choice).casefold(): choice for choice in valid}
    close = get_close_matches(str(found).casefold(), by_text, n=1)
    hint = f" Did you mean {by_text[close[0]]!r}?" if close else ""
    return f"Unknown {kind} {found!r}; choose from {listed}.{hint}"
