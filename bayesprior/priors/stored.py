"""A selection's fits as a JSON header and trees. Reused candidates are stored as their weights."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from ..evidence.result import Evidence
from .posteriors import Fitted, Posterior, Reused
from .prior_terms import Values
from .scores import Scores

_PLAIN_FIELDS = ("shape", "seed", "value", "se", "diagnostics", "constants", "own_names")


def pack(
    scores: Scores, posteriors: Sequence[Posterior]
) -> tuple[dict[str, Any], dict[str, xr.DataTree]]:
    matrix = scores.loadings.tocoo()
    arrays = {"values": scores.values, "data": matrix.data, "row": matrix.row, "col": matrix.col}
    trees = {"scores": _tree_of(arrays)}
    entries: list[dict[str, Any]] = []
    pools: dict[int, list[Reused]] = {}
    for k, posterior in enumerate(posteriors):
        if isinstance(posterior, Fitted):
            header, own = posterior.evidence.to_saved()
            trees |= {f"fit {k} {name}": tree for name, tree in own.items()}
            entries.append({"evidence": header, "trees": list(own)})
            continue
        members = pools.setdefault(id(posterior.tree), [])
        entry = {name: getattr(posterior, name) for name in _PLAIN_FIELDS}
        entries.append(entry | {"pool": list(pools).index(id(posterior.tree)), "row": len(members)})
        members.append(posterior)
    for n, members in enumerate(pools.values()):
        trees[f"pool {n}"] = members[0].tree
        trees[f"shares {n}"] = _tree_of({"shares": np.array([m.shares for m in members])})
        own_values = [member.own_values() for member in members]
        trees[f"own {n}"] = _tree_of(
            {
                f"v{position}": np.concatenate([own[name] for own in own_values], axis=1)
                for position, name in enumerate(members[0].own_names)
            }
        )
    return {"candidates": entries, "sources": matrix.shape[1]}, trees


def unpack(
    header: Mapping[str, Any], trees: Mapping[str, xr.DataTree]
) -> tuple[Scores, tuple[Posterior, ...]]:
    arrays = {name: array.values for name, array in trees["scores"].variables.items()}
    shape = len(arrays["values"]), header["sources"]
    loadings = sparse.csr_array((arrays["data"], (arrays["row"], arrays["col"])), shape=shape)
    posteriors: list[Posterior] = []
    draws_read: dict[int, int] = {}
    for k, entry in enumerate(header["candidates"]):
        if "evidence" in entry:
            own = {name: trees[f"fit {k} {name}"] for name in entry["trees"]}
            posteriors.append(Fitted(Evidence.from_saved(entry["evidence"], own)))
            continue
        n, start = entry["pool"], draws_read.get(entry["pool"], 0)
        draws_read[n] = start + entry["shape"][1]
        values = {
            name: trees[f"own {n}"].variables[f"v{position}"].values[:, start : draws_read[n]]
            for position, name in enumerate(entry["own_names"])
        }
        posteriors.append(
            Reused(
                tree=trees[f"pool {n}"],
                shares=trees[f"shares {n}"].variables["shares"].values[entry["row"]],
                own=partial(_recorded, values) if values else None,
                **{name: as_tuples(entry[name]) for name in _PLAIN_FIELDS},
            )
        )
    return Scores(arrays["values"], loadings), tuple(posteriors)


def as_tuples(value: Any) -> Any:
    """Undo JSON's turning of tuples into lists."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def _recorded(values: Values, resampled: Values) -> Values:
    return values


def _tree_of(arrays: Mapping[str, np.ndarray]) -> xr.DataTree:
    variables = {
        name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
        for name, array in arrays.items()
    }
    return xr.DataTree(xr.Dataset(variables))
