"""The posterior of an incomplete model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.convergence import Convergence
from ...core.display import Report, Reported
from ...core.saving import Saveable
from ..dirichlet import tails
from ..mechanisms import MNAR, Mechanism, mechanism_from_saved
from ..results.averaged import mixed_idata, mixture_choices, worst_diagnostics
from . import policy
from .entries import Entries, parse_entries

Targets = str | Sequence[str] | None


@dataclass(frozen=True, repr=False, eq=False)
class ModelFit(Reported, Saveable):
    """A model's posterior under an assumption about its blanks.

    Attributes
    ----------
    data : IncompleteModel or None
        None in a loaded or unpickled fit, which holds no code.
    mechanism : MCAR, MAR or MNAR
        None in an average over mechanisms.
    method : str
    idata : xarray.DataTree
        The draws, with the variables that ``pm.sample`` would give. A Bambi model's rows have
        the index of its frame.
    diagnostics : Convergence
        The worst R-hat and effective sample size among the parameters.
    fits, weights : dict
        In a mixture over candidates or mechanisms, the fit of each and its weight.
    """

    data: Any
    mechanism: Mechanism | None
    method: str
    idata: xr.DataTree
    diagnostics: Convergence | None
    incomplete: tuple[str, ...]
    notes: tuple[str, ...] = ()
    fits: Mapping[Any, "ModelFit"] = field(default_factory=dict)
    weights: Mapping[Any, float] = field(default_factory=dict)

    _saved_kind = "model_fit"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"data": None}

    def summary(self, target: Targets = None, *, ci_prob: float = 0.95) -> pd.DataFrame:
        """The posterior ``mean``, ``sd``, ``ci_lower`` and ``ci_upper``, with a row for each entry.

        Parameters
        ----------
        target : str or list of str, optional
            A variable, a Deterministic, or an entry such as ``"effect[8]"``. By default, every one
            with up to 20 entries, apart from the blanks.
        ci_prob : float
            The probability in the equal-tailed credible interval.
        """
        draws, labels = self._entry_draws(target)
        mean, variance = self._moments(self._targets(target))
        lower, upper = np.quantile(draws, tails(ci_prob), axis=(0, 1))
        columns = {"mean": mean, "sd": np.sqrt(variance), "ci_lower": lower, "ci_upper": upper}
        frame = pd.DataFrame(columns, pd.Index(labels, name="entry"))
        frame.attrs = {"ci_prob": ci_prob}
        return frame

    @classmethod
    def _mix(
        cls,
        fits: Mapping[Any, "ModelFit"],
        weights: Mapping[Any, float],
        mechanism: Mechanism | None,
        note: str,
        rng: np.random.Generator,
    ) -> "ModelFit":
        parts = list(fits.values())
        choices = mixture_choices(fits, weights, rng)  # type: ignore[arg-type]
        plain = {
            name: replace(fit, idata=_without_sources(fit.idata)) for name, fit in fits.items()
        }
        idata = mixed_idata(plain, choices, "mechanism" if mechanism is None else "prior")
        idata["observed_data"] = parts[0].idata["observed_data"]
        method = ", ".join(dict.fromkeys(fit.method for fit in parts))
        notes = (note, *dict.fromkeys(text for fit in parts for text in fit.notes))
        diagnostics, first = worst_diagnostics(parts), parts[0]
        return cls(
            first.data,
            mechanism,
            method,
            idata,
            diagnostics,
            first.incomplete,
            notes,
            fits,
            weights,
        )

    def _targets(self, target: Targets) -> list[str]:
        if target is not None:
            return [target] if isinstance(target, str) else list(target)
        hidden = {name + end for name in self.incomplete for end in ("", "_unobserved")}
        return [
            str(name)
            for name, draws in self.idata["posterior"].data_vars.items()
            if name not in hidden and draws[0, 0].size <= policy.MOST_SHOWN_ENTRIES
        ]

    def _entries(self, target: str) -> Entries:
        posterior = self.idata["posterior"].to_dataset()

        def coords_of(name: str) -> list[Any]:
            return [posterior[name][dim].to_index() for dim in posterior[name].dims[2:]]

        return parse_entries(target, list(map(str, posterior.data_vars)), coords_of)

    def _entry_draws(self, target: Targets) -> tuple[np.ndarray, list[str]]:
        """Draws (chain, draw, entry), and the entries' labels."""
        posterior, found = self.idata["posterior"], list(map(self._entries, self._targets(target)))
        arrays = [entries.of(posterior[entries.name].to_numpy(), 2) for entries in found]
        none = np.empty((posterior.sizes["chain"], posterior.sizes["draw"], 0))
        return np.concatenate([none, *arrays], axis=-1), [x for one in found for x in one.labels]

    def _moments(self, targets: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """A mixture's come from all the draws of its parts."""
        if not self.fits:
            draws, _ = self._entry_draws(targets)
            return draws.mean(axis=(0, 1)), draws.var(axis=(0, 1))
        weights = np.array(list(self.weights.values()))
        means, variances = np.swapaxes([fit._moments(targets) for fit in self.fits.values()], 0, 1)
        return weights @ means, weights @ (variances + (means - weights @ means) ** 2)

    def to_saved(self) -> tuple[dict[str, Any], dict[str, xr.DataTree]]:
        trees, parts = {"idata": self.idata}, []
        for position, (name, fit) in enumerate(self.fits.items()):
            header, own = fit.to_saved()
            parts.append({"name": name, "weight": self.weights[name], "fit": header})
            trees |= {f"{position}:{key}": tree for key, tree in own.items()}
        header = {
            "mechanism": self.mechanism and self.mechanism.to_saved(),
            "method": self.method,
            "diagnostics": self.diagnostics and list(self.diagnostics),
            "incomplete": self.incomplete,
            "notes": self.notes,
        }
        return header | {"parts": parts}, trees

    @classmethod
    def from_saved(
        cls, header: Mapping[str, Any], trees: Mapping[str, xr.DataTree], prefix: str = ""
    ) -> "ModelFit":
        fits, weights = {}, {}
        for position, part in enumerate(header["parts"]):
            fits[name := part["name"]] = cls.from_saved(part["fit"], trees, f"{prefix}{position}:")
            weights[name] = part["weight"]
        return cls(
            None,
            header["mechanism"] and mechanism_from_saved(header["mechanism"]),
            header["method"],
            trees[f"{prefix}idata"],
            header["diagnostics"] and Convergence(*header["diagnostics"]),
            tuple(header["incomplete"]),
            tuple(header["notes"]),
            fits,
            weights,
        )

    def _report(self) -> Report:
        title = f"Posterior under {self.mechanism!r}"
        if self.mechanism is None:
            title = f"Posterior averaged over {len(self.fits)} mechanisms"
        notes = ["ci: 95% credible interval.", *self.notes]
        if isinstance(self.mechanism, MNAR):
            notes.append("The departure from MAR is your assumption: the data do not update it.")
        return Report(
            f"{title}, by {self.method}", self.summary(), [*notes, f"Chains: {self.diagnostics}."]
        )


def _without_sources(idata: xr.DataTree) -> xr.DataTree:
    """A mixture's draws without the coordinate that names the source of each."""
    return xr.DataTree.from_dict(
        {"posterior": idata["posterior"].to_dataset().reset_coords(drop=True)}
    )


def weights_note(kind: str, weights: Mapping[Any, float]) -> str:
    return f"Weights {kind}: {'; '.join(f'{name} {share:.3g}' for name, share in weights.items())}."
