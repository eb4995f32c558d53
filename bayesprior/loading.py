"""Opening any saved result."""

from os import PathLike
from typing import Any

from .core.errors import DataError
from .core.saving import damaged, read_result


def load(path: str | PathLike[str]) -> Any:
    """Open a result written by its ``save`` method. The file holds no code, and none is run.

    Returns
    -------
    PriorSelection, Evidence, Fit or Network
        Whichever was saved.
    """
    kind, header, trees = read_result(path)
    if kind == "fit":
        from .missing.fit import fit_from_saved

        fit = fit_from_saved(header, trees)
        if fit._has_lost_numbers():
            raise damaged(path)
        return fit
    if kind == "selection":
        from .priors.result import PriorSelection

        return PriorSelection.from_saved(header, trees)
    if kind == "evidence":
        from .evidence.result import Evidence

        return Evidence.from_saved(header, trees)
    if kind == "network":
        from .missing.network.network import network_from_saved

        return network_from_saved(header, trees)
    raise DataError(f"{path} holds a result of the unknown kind {kind!r}. Upgrade bayesprior.")
