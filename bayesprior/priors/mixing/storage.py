"""A selection's fits as a JSON header and trees. Reused candidates are stored as their weights."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from ...density.prior_terms import Values
from ...evidence.result import Evidence
from .log_evidences import LogEvidences
from .posteriors import DrawIndex, FittedPosterior, GridPoint, Posterior, ReusedPosterior, all_draws

_PLAIN_FIELDS = ("shape", "seed", "value", "se", "diagnostics")


def pack(
    log_evidences: LogEvidences, posteriors: Sequence[Posterior]
) -> tuple[dict[str, Any], dict[str, xr.DataTree]]:
    matrix = log_evidences.loadings.tocoo()
    arrays = {
        "values": log_evidences.values,
        "data": matrix.data,
        "row": matrix.row,
        "col": matrix.col,
    }
    trees = {"scores": tree_of(arrays)}
    entries: list[dict[str, Any]] = []
    pools: dict[int, list[ReusedPosterior]] = {}
    for k, posterior in enumerate(posteriors):
        if isinstance(posterior, FittedPosterior):
            header, own = posterior.evidence.to_saved()
            trees |= {f"fit {k} {name}": tree for name, tree in own.items()}
            entries.append({"evidence": header, "trees": list(own)})
            continue
        members = pools.setdefault(id(posterior.tree), [])
        entry = {name: getattr(posterior, name) for name in _PLAIN_FIELDS}
        entry |= {
            "constants": posterior.grid_point.constants,
            "scales": posterior.grid_point.scales,
        }
        entries.append(entry | {"pool": list(pools).index(id(posterior.tree)), "row": len(members)})
        members.append(posterior)
    for n, members in enumerate(pools.values()):
        trees[f"pool {n}"] = members[0].tree
        trees[f"shares {n}"] = tree_of({"shares": np.array([m.weights for m in members])})
        names = [n for n in members[0].grid_point.derived if n in members[0].tree["posterior"]]
        draws = [member.take(names, all_draws(member)) for member in members if names]
        trees[f"derived {n}"] = tree_of(
            {name: np.concatenate([own[name] for own in draws], axis=1) for name in names}
        )
    return {"candidates": entries, "sources": matrix.shape[1]}, trees


def unpack(
    header: Mapping[str, Any], trees: Mapping[str, xr.DataTree]
) -> tuple[LogEvidences, tuple[Posterior, ...]]:
    arrays = {name: array.values for name, array in trees["scores"].variables.items()}
    shape = len(arrays["values"]), header["sources"]
    loadings = sparse.csr_array((arrays["data"], (arrays["row"], arrays["col"])), shape=shape)
    posteriors: list[Posterior] = []
    draws_read: dict[int, int] = {}
    for k, entry in enumerate(header["candidates"]):
        if "evidence" in entry:
            own = {name: trees[f"fit {k} {name}"] for name in entry["trees"]}
            posteriors.append(FittedPosterior(Evidence.from_saved(entry["evidence"], own)))
            continue
        n, start = entry["pool"], draws_read.get(entry["pool"], 0)
        draws_read[n] = start + entry["shape"][1]
        values = {
            str(name): variable.values[:, start : draws_read[n]]
            for name, variable in trees[f"derived {n}"].variables.items()
        }
        derive = partial(_recorded, values)
        posteriors.append(
            ReusedPosterior(
                tree=trees[f"pool {n}"],
                weights=trees[f"shares {n}"].variables["shares"].values[entry["row"]],
                grid_point=GridPoint(entry["constants"], entry["scales"], tuple(values), derive),
                **{name: as_tuples(entry[name]) for name in _PLAIN_FIELDS},
            )
        )
    return LogEvidences(arrays["values"], loadings), tuple(posteriors)


def as_tuples(value: Any) -> Any:
    """Undo JSON's turning of tuples into lists."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def _recorded(values: Values, names: list[str], pooled: Any, index: DrawIndex) -> Values:
    return {name: values[name][index] for name in names}


def tree_of(arrays: Mapping[str, np.ndarray]) -> xr.DataTree:
    variables = {
        name: ([f"axis {axis} of {n}" for axis in range(array.ndim)], array)
        for n, (name, array) in enumerate(arrays.items())
    }
    return xr.DataTree(xr.Dataset(variables))
