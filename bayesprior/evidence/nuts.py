"""nutpie's NUTS on a compiled density."""

from typing import Any

import numpy as np
import nutpie
import pyarrow
from numba import types

from ..core.compat import CompiledPyMCModel
from ..core.jit import c_callback
from ..core.progress import Status
from ..core.settings import Settings
from ..core.threads import finished_sampling
from ..density.numba_backend import BoundKernel

_STATS = ("diverging", "energy", "depth", "n_steps", "step_size")
_VECTOR = types.CPointer(types.double)


def sample_nuts(
    kernel: BoundKernel,
    starts: np.ndarray,
    settings: Settings,
    tune: int,
    target_accept: float,
    status: Status,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return draws (chain, draw, size) and the sampler's statistics."""
    sampler = nutpie.sample(
        _as_nutpie_model(kernel, starts),
        draws=settings.draws,
        tune=tune,
        chains=settings.chains,
        cores=min(settings.chains, settings.cores),
        seed=int(settings.rng.integers(2**62)),
        target_accept=target_accept,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
    )
    status("NUTS")
    draws, stats = finished_sampling(sampler).get_arrow_trace()

    def column(batches: list, name: str) -> np.ndarray:
        kept = (pyarrow.array(batch.column(name))[-settings.draws :] for batch in batches)
        return np.array([(c.flatten() if name == "point" else c).to_numpy(False) for c in kept])

    points = column(draws, "point").reshape(settings.chains, settings.draws, -1)
    return points, {name: column(stats, name) for name in _STATS}


@c_callback(types.int64(types.uint64, types.uint64, _VECTOR, _VECTOR, types.voidptr))
def _record(size: int, stored: int, point: Any, out: Any, table: Any) -> int:
    for i in range(size):
        out[i] = point[i]
    return 0


def _as_nutpie_model(kernel: BoundKernel, starts: np.ndarray) -> Any:
    size = starts.shape[1]
    return CompiledPyMCModel(
        compiled_logp_func=kernel.function,
        compiled_expand_func=_record,
        user_data=kernel.table,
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
        logp_func=kernel,
        expand_func=None,
    )
