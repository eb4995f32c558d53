"""The compiled junction tree against enumeration of the joint distribution."""

import numpy as np
import pytest
from scipy import stats

import bayesprior as bp
from bayesprior.missing.network.junction import sampling
from bayesprior.missing.network.junction.tree import JunctionTree
from tests.missing.network.brute import (
    codes_of,
    families,
    joint,
    matching,
    random_network,
    with_blanks,
)


def problem(seed, rows=25):
    rng = np.random.default_rng(seed)
    network = random_network(rng, nodes=7, most_levels=5, most_parents=4)
    codes = codes_of(with_blanks(network.simulate(rows, random_seed=rng), 0.6, rng))
    return network, codes, rng.integers(1, 40, rows).astype(float)


def enumerated(network, codes, counts):
    whole = joint(network)
    parts = np.array([whole * matching(network, row) for row in codes])
    chances = parts.reshape(len(codes), -1).sum(axis=1)
    filled = np.tensordot(counts / chances, parts, 1)
    tables = [np.einsum(filled, range(whole.ndim), family) for family in families(network)]
    return np.log(chances), np.concatenate(tables, axis=None)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("scale", [1, 1e-100], ids=["plain", "in logs"])
def test_probabilities_and_expected_counts(seed, scale):
    network, codes, counts = problem(seed)
    logs, expected = enumerated(network, codes, counts)
    tree = JunctionTree(network.structure, codes, complete=True)
    log_likelihood, found = tree.expect(scale * network.cells, tree.at_roots(counts))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert log_likelihood == pytest.approx(counts @ (logs + 7 * np.log(scale)))
    pruned = JunctionTree(network.structure, codes)
    np.testing.assert_allclose(pruned.log_probabilities(network.cells[None])[0], logs, atol=1e-12)


@pytest.mark.parametrize("most_cases", [3, 50, 10**9])
def test_drawn_counts_average_to_the_expected_ones(most_cases):
    network, codes, _ = problem(0)
    structure, rng = network.structure, np.random.default_rng(1)
    counts = rng.integers(1, most_cases, len(codes)).astype(float)
    tree = JunctionTree(structure, codes, complete=True)
    expected = enumerated(network, codes, counts)[1]
    # With the whole vector as one row, a draw of the cells is the counts plus Dirichlet noise.
    prior, one_row = np.full(structure.size, 1e-9), np.array([0, structure.size])
    kept = np.empty((400, structure.size))
    for draw in kept:
        cells, cases = network.cells.copy(), tree.at_roots(counts)
        sampling.augment(tree.schedule, cells, cases, prior, one_row, rng, 1, draw[None])
    gap = kept.mean(axis=0) * expected.sum() - expected
    assert (np.abs(gap) < 5 * np.sqrt((2 * expected + 0.1) / len(kept))).all()


def test_drawn_cases_follow_the_conditional_distribution():
    rng = np.random.default_rng(2)
    network = random_network(rng, nodes=7, most_levels=4, most_parents=5, density=1)
    row = np.array([-1, -1, -1, 0, -1, -1, -1])
    tree = JunctionTree(network.structure, row[None], complete=True)
    drawn = tree.draw_cases(network.cells.copy(), np.zeros(200_000, int), rng)
    mass = (joint(network) * matching(network, row)).ravel()
    seen = np.bincount(np.ravel_multi_index(drawn.T, network.structure.shape), minlength=mass.size)
    expected = mass / mass.sum() * len(drawn)
    common = expected > 5
    assert not seen[mass == 0].any()
    assert stats.chisquare(seen[common], expected[common], sum_check=False).pvalue > 1e-3


@pytest.mark.long
def test_many_blocks_give_what_their_parts_give_on_any_number_of_cores():
    rng = np.random.default_rng(0)
    network = random_network(rng, nodes=30, most_levels=4, most_parents=3)
    frame = with_blanks(network.simulate(30_000, random_seed=rng), 0.45, rng)
    codes, cells = codes_of(frame), network.cells.copy()
    tree = JunctionTree(network.structure, codes, complete=True)
    assert tree.blocks > 1
    one, two = (tree.expect(cells, tree.at_roots(np.ones(len(codes))), cores) for cores in (1, 2))
    np.testing.assert_array_equal(one[1], two[1])
    last = JunctionTree(network.structure, codes[-100:], complete=True)
    weights = np.arange(len(codes)) >= len(codes) - 100
    np.testing.assert_allclose(
        tree.expect(cells, tree.at_roots(weights))[1],
        last.expect(cells, last.at_roots(np.ones(100)))[1],
    )
    drawn = tree.draw_cases(cells, np.arange(len(codes)), rng)
    assert ((drawn == codes) | (codes < 0)).all() and (drawn >= 0).all()


def test_a_long_hidden_chain_matches_the_scaled_forward_algorithm():
    move, show = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.7, 0.3], [0.4, 0.6]])
    steps, tables, edges = 2000, {}, []
    for step in range(steps):
        tables |= {f"h{step}": move if step else [0.5, 0.5], f"y{step}": show}
        edges += [(f"h{step}", f"y{step}"), *[(f"h{step - 1}", f"h{step}")] * (step > 0)]
    network = bp.Network(tables, dict.fromkeys(tables, (0, 1)), edges)
    seen = np.random.default_rng(0).integers(2, size=steps)
    belief, expected = np.array([0.5, 0.5]), 0
    for answer in seen:
        belief = belief * show[:, answer]
        expected += np.log(belief.sum())
        belief = belief / belief.sum() @ move
    codes = np.column_stack([np.full(steps, -1), seen]).reshape(1, -1)
    found = JunctionTree(network.structure, codes).log_probabilities(network.cells[None])
    assert expected < -1000
    assert found.item() == pytest.approx(expected)
