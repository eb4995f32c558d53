import itertools

import numpy as np
import pytest
from matplotlib.patches import FancyArrowPatch, Rectangle

import bayesprior as bp
from tests.missing.network.brute import random_network, with_blanks


def network_of(nodes):
    rng = np.random.default_rng(0)
    truth = random_network(rng, nodes, density=1)
    frame = with_blanks(truth.simulate(200, random_seed=rng), 0.1, rng)
    long = {
        name: f"Would you pay $5-$10, or more, for the item that we call {name}?" for name in frame
    }
    edges = [(long[parent], long[child]) for parent, child in truth.edges]
    return bp.IncompleteNetwork(frame.rename(columns=long), edges)


@pytest.mark.parametrize("nodes", [2, 50])
def test_labels_fit_their_boxes_and_nothing_overlaps(nodes):
    net = network_of(nodes)
    figure = bp.plot_network(net)
    figure.canvas.draw()
    axes = figure.axes[0]
    boxes = [patch for patch in axes.patches if isinstance(patch, Rectangle)]
    arrows = [patch for patch in axes.patches if isinstance(patch, FancyArrowPatch)]
    assert (len(boxes), len(arrows)) == (nodes, len(net.edges))
    extents = [box.get_window_extent() for box in boxes]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(extents, 2))
    for extent, text in zip(extents, axes.texts, strict=True):
        assert extent.count_contains(text.get_window_extent().corners()) == 4
    darkness = [-sum(box.get_facecolor()) for box in boxes]
    assert (np.diff(np.array(darkness)[np.argsort(net.widths().to_numpy())]) >= 0).all()


def test_a_fit_and_some_of_its_nodes():
    net = network_of(6)
    figure = bp.plot_network(
        net.fit(method="family_collapse", draws=1), var_names=net.variables[:1]
    )
    assert len(figure.axes[0].texts) == 1
    with pytest.raises(bp.DataError, match="Unknown node"):
        bp.plot_network(net, var_names=["nothing"])
    with pytest.raises(TypeError, match="IncompleteNetwork"):
        bp.plot_network(net.em())
