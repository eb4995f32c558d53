"""nutpie's NUTS on the compiled density, giving unconstrained draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import nutpie
import pyarrow
from numba import types

from ...core.compat import CompiledPyMCModel
from ...core.jit import c_callback
from ...density.log_density import Density
from ..diagnostics import divergences
from ..integral import Fault, Integral, Report, Settings
from .bridge import bridge
from .modes import Survey

_STATS = ("diverging", "energy", "depth", "n_steps", "step_size")
_VECTOR = types.CPointer(types.double)


@c_callback(types.int64(types.uint64, types.uint64, _VECTOR, _VECTOR, types.voidptr))
def _record(size: int, stored: int, point: Any, out: Any, table: Any) -> int:
    for i in range(size):
        out[i] = point[i]
    return 0


def bridge_on_nuts(
    density: Density,
    found: Survey,
    settings: Settings,
    effort: int,
    rng: np.random.Generator,
    report: Report,
) -> Integral:
    """Sample and bridge. Any effort above the first also tunes longer and takes smaller steps."""
    # Half of the chains start from prior draws, in case the peaks are not where the mass is.
    starts = found.pool[:16]
    if found.modes:
        mixture = found.mixture(dof=30.0)
        near_modes = mixture.draw(mixture.labels(16, rng), rng)
        starts = np.vstack([starts, near_modes])
    # nutpie gives up, with an error of its own, unless a start has a slope in every direction.
    heights, slopes = density.with_gradient(starts)
    usable = np.isfinite(heights) & (np.isfinite(slopes) & (slopes != 0)).all(axis=1)
    if not usable.any():
        fault = Fault("NUTS cannot start, because the gradient is zero or not finite", False)
        points = np.tile(starts[0], (settings.chains, 1, 1))
        return Integral("bridge", np.nan, np.inf, points, faults=(fault,))

    sampler = nutpie.sample(
        _as_nutpie_model(density, starts[usable]),
        draws=settings.draws * effort,
        tune=400 if effort == 1 else 1000,
        chains=settings.chains,
        cores=min(settings.chains, density.cores or 1),
        seed=int(rng.integers(2**62)),
        target_accept=0.85 if effort == 1 else 0.97,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
    )
    draws, stats = _wait(sampler, lambda: report("NUTS")).get_arrow_trace()

    def column(batches: list, name: str) -> np.ndarray:
        kept = (pyarrow.array(b.column(name))[-settings.draws * effort :] for b in batches)
        return np.array([(c.flatten() if name == "point" else c).to_numpy(False) for c in kept])

    points = column(draws, "point").reshape(settings.chains, -1, density.size)
    sample_stats = {name: column(stats, name) for name in _STATS}
    report("bridge sampling")
    return bridge_on_chains(density, points, sample_stats, found, rng)


def bridge_on_chains(
    density: Density,
    points: np.ndarray,
    sample_stats: dict[str, np.ndarray],
    found: Survey,
    rng: np.random.Generator,
) -> Integral:
    integral = bridge("bridge", density, points, found, rng)
    diverging = sample_stats.get("diverging", np.zeros(points.shape[:2], bool))
    return replace(
        integral,
        sample_stats=integral.sample_stats | sample_stats,
        diagnostics=integral.diagnostics | {"divergences": int(diverging.sum())},
        faults=(*integral.faults, *divergences(density, points, diverging)),
    )


def _wait(sampler: Any, tick: Any) -> Any:
    """Wait in short spells, so that progress shows and an interrupt stops the chains."""
    try:
        while True:
            tick()
            try:
                return sampler.wait(timeout=0.5)
            except TimeoutError:
                continue
    except KeyboardInterrupt:
        sampler.cancel()
        raise


def _as_nutpie_model(density: Density, starts: np.ndarray) -> CompiledPyMCModel:
    size = density.size
    return CompiledPyMCModel(
        compiled_logp_func=density.kernel.function,
        compiled_expand_func=_record,
        user_data=density.kernel.table,
        initial_point_func=lambda seed: np.random.default_rng(seed).choice(starts).copy(),
        n_expanded=size,
        shape_info=(["point"], [slice(size)], [(size,)]),
        _n_dim=size,
        _shapes={"point": (size,)},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        # The sampler holds this model, and so keeps alive the arrays that the table points to.
        logp_func=density.kernel,
        expand_func=None,
    )
