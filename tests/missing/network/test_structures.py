"""Weighing structures by their evidence."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln

import bayesprior as bp

COUNTS = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [9, 1, 4, 6]})


def log_row(*counts):
    return betaln(*np.add(counts, 0.5)) - betaln(0.5, 0.5)


@pytest.mark.long
def test_structures_with_their_nodes_in_any_order_have_the_closed_form():
    structures = {
        "a to b": ([("a", "b")], log_row(10, 10) + log_row(9, 1) + log_row(4, 6)),
        "b to a": ([("b", "a")], log_row(13, 7) + log_row(9, 4) + log_row(1, 6)),
        "apart": (nx.DiGraph({"b": [], "a": []}), log_row(10, 10) + log_row(13, 7)),
    }
    models = {
        name: bp.IncompleteNetwork(COUNTS, graph, count="n", prior=1).model()
        for name, (graph, _) in structures.items()
    }
    table = bp.select_prior(models, method="smc", random_seed=1, progressbar=False).table
    gaps = table["log_evidence"] - [truth for _, truth in structures.values()]
    assert np.ptp(gaps) < 6 * table["se"].max()


def test_other_cases_are_refused_even_if_every_count_is_one():
    frame = pd.DataFrame(list(itertools.product([0, 1], repeat=3))[:4:3], columns=list("abc"))
    chain = [("a", "b"), ("b", "c")]

    def weigh(data, edges):
        networks = {"one": (frame, chain), "other": (data, edges)}
        bp.select_prior({k: bp.IncompleteNetwork(*net).model() for k, net in networks.items()})

    with pytest.raises(bp.ModelError, match="explains 'c'"):
        weigh(frame, chain[:1])
    with pytest.raises(bp.ModelError, match="different cases"):
        weigh(frame.assign(c=[1, 0]), chain)
