"""The order in which unknown variables are summed out: the minimum fill-in heuristic.

References
----------
Kjaerulff, U. (1990). Triangulation of graphs: algorithms giving small total state space.
Report R 90-09, Aalborg University.
"""

import heapq
from collections.abc import Iterable, Sequence
from itertools import combinations
from math import inf, prod

from ....core.errors import DataError
from ...data.limits import MOST_COUNTS
from ..structure import Structure
from .tuning import MOST_NEIGHBOURS


class TreeTooLargeError(DataError):
    """The cliques of the junction tree are past the limit."""


def elimination_order(structure: Structure, scopes: Iterable[Sequence[int]]) -> list[int]:
    """Order the variables of these scopes greedily, by least fill-in and then smallest clique.

    Every variable must have at least two levels. Raises as soon as the cliques pass the limit.
    """
    neighbours: dict[int, set[int]] = {}
    for scope in scopes:
        for variable in scope:
            neighbours.setdefault(variable, set()).update(set(scope) - {variable})

    def cost(variable: int) -> tuple[float, float]:
        around = neighbours[variable]
        if len(around) > MOST_NEIGHBOURS:
            return inf, inf
        fill = sum(second not in neighbours[first] for first, second in combinations(around, 2))
        return fill, prod(structure.shape[member] for member in (variable, *around))

    costs = {variable: cost(variable) for variable in neighbours}
    queue = [(found, variable) for variable, found in costs.items()]
    heapq.heapify(queue)
    order: list[int] = []
    cells = 0.0
    while queue:
        found, variable = heapq.heappop(queue)
        if costs.get(variable) != found:
            continue
        cells += found[1]
        if cells > MOST_COUNTS:
            raise TreeTooLargeError(
                f"The junction tree is too large: its cliques pass the limit of "
                f"{MOST_COUNTS:,} cells at {structure.nodes[variable]!r}, which is tied to "
                f"{len(neighbours[variable])} other unknown variables. Remove edges or merge "
                "levels. Bounds, and the methods 'collapse' and 'complete_case' under MAR, need "
                "no junction tree."
            )
        order.append(variable)
        del costs[variable]
        around = neighbours.pop(variable)
        changed = set(around)
        for first, second in combinations(around, 2):
            if second not in neighbours[first]:
                changed |= neighbours[first] & neighbours[second]
                neighbours[first].add(second)
                neighbours[second].add(first)
        for member in around:
            neighbours[member].remove(variable)
        for member in changed - {variable}:
            costs[member] = cost(member)
            heapq.heappush(queue, (costs[member], member))
    return order
