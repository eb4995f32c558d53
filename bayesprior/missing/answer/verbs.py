"""``sensitivity`` and ``tipping_point``, as tables, networks and models all take them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from ...core.dirichlet import tails
from ...core.display import Reported
from ...core.errors import DataError, unknown_choice
from ...core.progress import progress
from ...core.settings import require_finite
from ..ask.query import Among, Given, Names, as_names
from .profile import DepartureProfile
from .sensitivity import Sensitivity, sensitivity
from .tipping import TippingPoint, tipping_point


class Request(NamedTuple):
    """The arguments of ``sensitivity`` that say what is estimated, and what varies."""

    target: Any
    level: Any
    over: Any
    between: Any
    measure: str | None
    given: Any
    among: Any
    adjust: Any
    do: Any
    odds: Any
    shares: Any
    shift: Any
    ratio: Any
    hazard: Any
    data: Any
    reference: Any
    strategy: Any
    until: Any
    by: Any
    where: Any
    on: Any
    within: Any
    population: Any

    def refuse(self, names: Sequence[str], whose: str) -> None:
        for name in (name for name in names if getattr(self, name) is not None):
            raise TypeError(f"{name}= is for {whose}.")


class Incomplete(Reported, ABC):
    """Data with blanks, and a model of them."""

    @abstractmethod
    def patterns(self) -> pd.DataFrame: ...

    @abstractmethod
    def _profile(self, request: Request, sampling: Mapping[str, Any]) -> DepartureProfile: ...

    def sensitivity(
        self,
        target: Names,
        level: Any = None,
        *,
        over: Any = None,
        between: Mapping[str, Sequence[Any]] | None = None,
        measure: str | None = None,
        given: Given = None,
        among: Among = None,
        adjust: Names | None = None,
        do: Given = None,
        odds: Mapping[str, Any] | None = None,
        shares: Mapping[str, Any] | None = None,
        shift: Mapping[str, Any] | None = None,
        ratio: Mapping[str, Any] | None = None,
        hazard: Mapping[str, Any] | None = None,
        data: Mapping[str, Any] | None = None,
        reference: Mapping[str, Any] | None = None,
        strategy: Any = None,
        until: Any = None,
        by: Any = None,
        where: Any = None,
        on: Any = None,
        within: Mapping[str, Any] | None = None,
        population: Any = None,
        threshold: float | None = None,
        ci_prob: float = 0.95,
        **sampling: Any,
    ) -> Sensitivity:
        """Estimates over a grid of departures from MAR, under any candidates and their mixture.

        Parameters
        ----------
        target, level, over, between, measure, given, among, adjust, do
            What to estimate: every share of ``target``; the share of ``level``; its lead ``over``
            another level; or its contrast ``between`` two groups. With no ``level``, a numeric
            target gives its mean, and ``measure="mean"`` an ordered one's mean score. A model takes
            ``target`` alone.
        odds, shares, shift, ratio, hazard : dict
            As for ``MNAR``, where each sequence of numbers is an axis of the grid. A tuple of
            levels, or of a model's variables, varies them together. Levels with no stated share
            divide the rest as under MAR.
        data, reference, strategy, until : optional
            As for ``MNAR``: a model's deltas then start from this prediction of the blanks.
        by : str or array, optional
            A variable, such as a trial's arm, whose every group gets its own axis; in a model, also
            each row's group. A dict by group, in place of the numbers, gives each its own.
        where : dict or array of bool, optional
            The one group that departs, as in ``{"arm": "drug"}``; in a model, also its rows or
            entries. MAR holds in the others.
        on, within
            As for a model's ``fit`` and ``bounds``. With ``within``, the result has its bounds.
        population : DataFrame, Series or dict, optional
            As for ``Fit.poststratify``. At each point, the completed cases are weighted to it.
        threshold : float, optional
            Where the conclusion changes. By default 0.5 for one level's share, 1 for a ratio, and
            otherwise 0. ``p_above`` is the probability of exceeding it.
        ci_prob : float
        **sampling
            ``draws``, ``chains``, ``cores``, ``random_seed``, ``progressbar`` and ``timeout``, as
            for ``fit``. Tables and networks draw nothing, unless their completions are sampled.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> result = table.sensitivity("vote", "N", odds={"vote": {"N": [1, 3]}})
        >>> result.table["mean"].round(3).tolist()
        [0.454, 0.526]
        """
        tails(ci_prob)
        estimand = target, level, over, between, measure, given, among, adjust, do
        departure = odds, shares, shift, ratio, hazard, data, reference, strategy, until
        request = Request(*estimand, *departure, by, where, on, within, population)
        with running("Sensitivity", sampling) as own:
            profile = self._profile(request, own)
            if not profile.axes:
                raise ValueError(
                    "Give a sequence of odds or shares to try, or of shifts, as in "
                    "odds={'vote': {'N': np.geomspace(0.1, 10, 50)}}."
                )
            if threshold is not None or level is not None or profile.support != (0, 1):
                threshold = _checked(threshold, profile)
            return sensitivity(profile, threshold, ci_prob)

    def tipping_point(
        self,
        target: Names,
        level: Any = None,
        *,
        over: Any = None,
        between: Mapping[str, Sequence[Any]] | None = None,
        measure: str | None = None,
        given: Mapping[str, Any] | None = None,
        among: Among = None,
        adjust: Names | None = None,
        do: Given = None,
        odds: str | Mapping[str, Any] | None = None,
        shift: Names | None = None,
        ratio: Names | None = None,
        hazard: str | None = None,
        data: Mapping[str, Any] | None = None,
        reference: Mapping[str, Any] | None = None,
        strategy: Any = None,
        until: Any = None,
        where: Any = None,
        on: Any = None,
        within: Mapping[str, Any] | None = None,
        population: Any = None,
        threshold: float | None = None,
        below: bool = False,
        prob: float | None = None,
        tolerance: float | None = None,
        vary: Mapping[str, Any] | None = None,
        group: Mapping[str, Any] | None = None,
        **sampling: Any,
    ) -> TippingPoint:
        """The departure, nearest to MAR, at which a conclusion flips.

        The conclusion is that one number, such as a share or a contrast, is above ``threshold``.

        Parameters
        ----------
        odds : dict or str, optional
            The variable and level (or tuple of levels) whose odds vary; by default ``target`` and
            ``level``. In a model, a variable's name alone varies its odds for each unit.
        shift, ratio, hazard : str or list of str, optional
            The variable whose shift, ratio or hazard varies. In a model, a list of them, such as
            one for each visit, moves together.
        below : bool
            Conclude that it is below the threshold instead.
        prob : float, optional
            Require this posterior probability, such as 0.975, not just the posterior mean.
        tolerance : float, optional
            The Monte Carlo error to accept, as a share of the distance from MAR: of the shift, or
            of a factor's logarithm. A model averages up to 64 runs to reach it; by default, up to
            four to reach 0.02.
        vary, group
            Other names for ``odds`` and ``where``. The rest are as for ``sensitivity``.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> round(table.tipping_point("vote", "Y", over="N").odds, 2)
        1.04
        """
        if prob is not None and not 0 < prob < 1:
            raise ValueError(f"prob must lie between 0 and 1, such as 0.975; got {prob!r}.")
        if tolerance is not None and not (isinstance(tolerance, Real) and tolerance > 0):
            raise ValueError(
                f"tolerance must be a positive share, such as 0.01; got {tolerance!r}."
            )
        if group is not None and where is not None:
            raise ValueError("group= is another name for where=. Give one of them.")
        varied: list[Any] = [one for one in (odds, vary, shift, ratio, hazard) if one is not None]
        if not varied and level is not None:
            varied = list(as_names(target)[:1])
        varied = [tuple(one) if isinstance(one, list) else one for one in varied]
        if len(varied) != 1 or not (isinstance(varied[0], str | tuple) or _is_one_item(varied[0])):
            raise ValueError(
                "Name the one variable that departs, as in odds={'vote': 'N'}, or shift='y', or "
                "in a model odds='y', ratio='y' or hazard='time'."
            )
        ((name, levels),) = (
            varied[0].items()
            if _is_one_item(varied[0])
            else [(varied[0], None if shift or ratio or hazard else level)]
        )
        levels = tuple(levels) if isinstance(levels, list) else levels
        axis = {name: [1.0] if levels is None else {levels: [1.0]}}
        deltas = shift and axis, ratio and axis, hazard and axis
        departure = None if any(deltas) else axis, None, *deltas, data, reference, strategy, until
        estimand = target, level, over, between, measure, given, among, adjust, do
        where = where if group is None else group
        request = Request(*estimand, *departure, None, where, on, within, population)
        with running("Tipping point", sampling) as own:
            profile = self._profile(request, own)
            if len(profile.entries) > profile.candidates:
                raise DataError(
                    "A tipping point is about one number. Name a level and give given= as "
                    "{name: level}, or name one of a model's entries, as in 'effect[8]'."
                )
            return tipping_point(profile, _checked(threshold, profile), below, prob, tolerance)


@contextmanager
def running(title: str, sampling: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Enclose a call that takes ``**sampling``, and give the part that is for ``Settings``."""
    known = ("draws", "chains", "cores", "random_seed", "progressbar", "timeout")
    if unknown := [name for name in sampling if name not in known]:
        raise TypeError(unknown_choice("argument", unknown[0], known))
    with progress(title, sampling.get("progressbar", True), sampling.get("timeout")):
        yield {name: value for name, value in sampling.items() if name in known[:4]}


def one_group(where: Any) -> tuple[str, Any]:
    if not _is_one_item(where):
        raise ValueError("where= and group= take one variable and a level, as in {'arm': 'drug'}.")
    ((variable, level),) = where.items()
    return str(variable), level


def _is_one_item(mapping: Any) -> bool:
    return isinstance(mapping, Mapping) and len(mapping) == 1


def _checked(threshold: float | None, profile: DepartureProfile) -> float:
    """The threshold, which by default is where the usual conclusion changes."""
    if threshold is None:
        return profile.neutral
    require_finite("threshold", threshold)
    if not profile.support[0] < threshold < profile.support[1]:
        low, high = profile.support
        raise ValueError(f"threshold must lie between {low:g} and {high:g}; got {threshold!r}.")
    return threshold
