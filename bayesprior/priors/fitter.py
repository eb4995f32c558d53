"""Runs the fits of single candidates, here or on an executor."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from ..core.progress import Advance, Status, silent
from ..core.settings import generator
from ..evidence.checks.audit import AuditedModel
from ..evidence.estimator import Estimate, estimate, parse_settings
from ..evidence.result import Evidence
from .mixing.weights import Name
from .models.comparison import blaming


@dataclass(frozen=True)
class Options:
    """What every fit is asked for."""

    method: str
    tolerance: float
    draws: int
    chains: int
    cores: int | None

    def __post_init__(self) -> None:
        parse_settings(**asdict(self))


def seed_sequence(random_seed: Any) -> np.random.SeedSequence:
    return np.random.SeedSequence(generator(random_seed).integers(2**63))


def child_seed(seed: np.random.SeedSequence, *path: int) -> np.random.SeedSequence:
    """A seed that depends on its place alone, not on what ran before it."""
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *path))


class Fitter:
    """Fits candidates by position, and keeps the fits in ``evidence``."""

    def __init__(
        self,
        names: Sequence[Name],
        target: Callable[[int], AuditedModel],
        options: Options,
        seed: np.random.SeedSequence,
        executor: Executor | None,
        advance: Advance,
    ) -> None:
        self.names, self.options, self.advance = names, options, advance
        self._target, self._seed, self._executor = target, seed, executor
        self._estimators: dict[int, Estimate] = {}
        self.evidence: dict[int, Evidence] = {}
        self.spent: set[int] = set()
        """The candidates whose budget of draws is used up."""

    def fit(self, positions: Iterable[int]) -> None:
        jobs = {}
        for k in positions:
            with blaming(self.names[k]):
                jobs[k] = partial(_fit, self._target(k), self.options, child_seed(self._seed, k))
        self._run(jobs, steps=1)

    def refine(self, errors: Mapping[int, float]) -> None:
        """Draw more for some fitted candidates, aiming at these standard errors."""
        self._run({k: partial(_refine, self._estimators[k], se) for k, se in errors.items()}, 0)

    def _run(self, jobs: Mapping[int, Callable[..., tuple[Estimate, bool]]], steps: int) -> None:
        submit = self._executor.submit if self._executor else None
        futures = {k: submit(job) for k, job in jobs.items()} if submit else {}
        try:
            for k, job in jobs.items():
                report = partial(self._report, k)
                report("fitting")
                with blaming(self.names[k]):
                    estimator, can_go_on = futures[k].result() if futures else job(report=report)
                    self._estimators[k], self.evidence[k] = estimator, estimator.evidence()
                if not can_go_on:
                    self.spent.add(k)
                self.advance(steps, "")
        finally:
            for future in futures.values():
                future.cancel()

    def _report(self, k: int, status: str) -> None:
        self.advance(0, f"{self.names[k]}: {status}")


def _fit(
    target: AuditedModel, options: Options, seed: np.random.SeedSequence, report: Status = silent
) -> tuple[Estimate, bool]:
    settings = parse_settings(random_seed=seed, **asdict(options))
    return estimate(target, options.method, settings, status=report), True


def _refine(estimator: Estimate, se: float, report: Status = silent) -> tuple[Estimate, bool]:
    better = estimator.refined(se, report)
    return better, better.se <= se
