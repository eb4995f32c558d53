"""Every name that the package takes from outside a dependency's public interface.

pyproject.toml caps each of these libraries. Before raising a cap, check the names below. Each
loads on first use, so that work on tables does not import PyMC.
"""

from importlib import import_module
from typing import Any

_PRIVATE = {
    "default_transform": ("pymc.distributions.transforms", "_default_transform"),
    "logprob": ("pymc.logprob.abstract", "_logprob"),
    "support_point_of": ("pymc.distributions.distribution", "_support_point"),
    "HurdleRV": ("pymc.distributions.mixture", "_HurdleRV"),
    "LKJCholeskyCovRV": ("pymc.distributions.multivariate", "_LKJCholeskyCovRV"),
    "CACHED_SRC_FUNCTIONS": ("pytensor.link.numba.cache", "CACHED_SRC_FUNCTIONS"),
    "compile_numba_function_src": ("pytensor.link.numba.cache", "compile_numba_function_src"),
    "CompiledPyMCModel": ("nutpie.compile_pymc", "CompiledPyMCModel"),
    "FunctionCache": ("numba.core.caching", "FunctionCache"),
    "NullCache": ("numba.core.caching", "NullCache"),
    "CFunc": ("numba.core.ccallback", "CFunc"),
    "normalize_signature": ("numba.core.sigutils", "normalize_signature"),
}


def __getattr__(name: str) -> Any:
    if name not in _PRIVATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _PRIVATE[name]
    return getattr(import_module(module), attribute)
