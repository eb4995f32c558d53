"""Tables from counts: the cost of more missing cases, of a large grid, and Chile beside PyMC."""

import numpy as np

import bayesprior as bp
from benchmarks import harness
from benchmarks.table_peer import imputed_by_pymc, least_ess

SURVEYS = {
    "Chile": (bp.datasets.chile, ["sex", "vote"], "N"),
    "Slovenia": (bp.datasets.slovenia, ["secession", "attendance", "independence"], "no"),
}


def median_seconds(calls, repeats):
    """The calls take turns, so that a slow spell of the machine falls on all alike."""
    seconds = [[harness.timed(call)[1] for call in calls] for _ in range(repeats + 1)]
    return np.median(seconds[1:], axis=0)


def more_missing_cases(repeats):
    """Each timing starts from the frame of counts, so it includes building the table."""
    for survey, (load, variables, _) in SURVEYS.items():
        data = load()
        lacking = data[variables].isna().any(axis=1)
        share = data["count"] / data["count"][lacking].sum()
        frames = [
            data.assign(count=data["count"].mask(lacking, (share * cases).round()))
            for cases in (1e3, 1e9)
        ]
        jobs = {
            "bounds": lambda table: table.bounds(table.variables[-1]),
            "collapse": lambda table: table.fit(method="collapse").summary(table.variables[-1]),
        }
        for name, job in jobs.items():
            calls = [
                lambda frame=frame, job=job, variables=variables: job(
                    bp.IncompleteTable(frame, variables, "count", prior=1)
                )
                for frame in frames
            ]
            few, many = median_seconds(calls, repeats)
            yield {"survey": survey, "job": name, "seconds_1e3": few, "seconds_1e9": many}


def large_grids(repeats):
    for survey, (load, variables, level) in SURVEYS.items():
        table, target = bp.IncompleteTable(load(), variables, "count"), variables[-1]
        odds = {target: {level: np.geomspace(0.01, 100, 10_000)}}

        def grid(table=table, target=target, level=level, odds=odds):
            return table.sensitivity(target, level, odds=odds)

        (seconds,) = median_seconds([grid], repeats)
        yield {"survey": survey, "points": len(grid().table), "seconds": seconds}


def chile_beside_pymc(repeats, peer_draws):
    def ours():
        table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], "count")
        return table.fit(bp.MAR(), random_seed=1).probability("vote").to_numpy()

    table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], "count")
    runs = {
        "bayesprior": (ours(), *median_seconds([ours], repeats)),
        "PyMC imputation": imputed_by_pymc(table, peer_draws),
    }
    for tool, (draws, seconds) in runs.items():
        no = draws[..., table.levels["vote"].index("N")]
        ess = least_ess(draws)
        row = {"tool": tool, "mean": no.mean(), "sd": no.std(), "ess": ess, "seconds": seconds}
        yield row | {"ess_per_second": ess / seconds}


def main():
    quick = harness.parser(__doc__).parse_args().quick
    repeats = 1 if quick else 9
    harness.report("table_missing_cases", more_missing_cases(repeats), quick)
    harness.report("table_grids", large_grids(repeats), quick)
    harness.report("table_chile", chile_beside_pymc(repeats, 10 if quick else 300), quick)


if __name__ == "__main__":
    main()
