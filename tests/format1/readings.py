"""What a user reads off each kind of saved result, as plain numbers and labels.

``readings.json`` holds these as commit 246215e gave them, before it saved the files beside it.
"""

import numpy as np

import bayesprior as bp


def _frame(frame):
    return {
        "index": [str(label) for label in frame.index],
        **{str(name): column.tolist() for name, column in frame.items()},
    }


def _means(idata):
    return {
        str(name): np.ravel(draws.mean(("chain", "draw"))).tolist()
        for name, draws in idata.posterior.data_vars.items()
    }


def _evidence(evidence):
    return {
        "value": evidence.value,
        "se": evidence.se,
        "method": evidence.method,
        "groups": sorted(evidence.idata.children),
        "means": _means(evidence.idata),
    }


def _selection(selection):
    return {
        "best": str(selection.best),
        "table": _frame(selection.table),
        "log_evidence": selection.log_evidence,
        "fits": {str(name): _evidence(fit) for name, fit in selection.fits.items()},
        "mixed": sorted(selection.idata.posterior.data_vars),
    }


def _network(network):
    found = {name: np.ravel(table).tolist() for name, table in network.tables.items()}
    return found | {"log_likelihood": getattr(network, "log_likelihood", None)}


def _fit(fit):
    return {
        "method": fit.method,
        "mechanism": type(fit.mechanism).__name__,
        "means": _means(fit.idata),
        "vote": _frame(fit.summary("vote")),
        "vote by sex": _frame(fit.summary("vote", given="sex")),
        "lead": float(fit.lead("vote", "N", "Y").mean()),
    }


def readings(result):
    kinds = {
        bp.Evidence: _evidence,
        bp.PriorSelection: _selection,
        bp.Network: _network,
        bp.Fit: _fit,
    }
    return next(read(result) for kind, read in kinds.items() if isinstance(result, kind))
