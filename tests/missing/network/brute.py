"""Slow, obvious answers for small networks, which share no code with the package."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import gammaln, softmax

import bayesprior as bp


def random_network(rng, nodes=4, most_levels=3, most_parents=2, density=0.6):
    names = [f"x{node}" for node in rng.permutation(nodes)]
    levels = {name: list(range(rng.integers(2, most_levels + 1))) for name in sorted(names)}
    edges, tables = [], {}
    for place, name in enumerate(names):
        parents = [p for p in rng.permutation(names[:place]) if rng.random() < density]
        parents = [str(parent) for parent in parents[:most_parents]]
        edges += [(parent, name) for parent in parents]
        rows = [len(levels[parent]) for parent in parents]
        tables[name] = rng.dirichlet(np.ones(len(levels[name])), rows)
    return bp.Network(tables, levels, edges)


def with_blanks(frame, share, rng):
    return frame.mask(rng.random(frame.shape) < share)


def with_some_blanks(frame, blanks, rng):
    return frame.mask(rng.permutation(frame.size).reshape(frame.shape) < blanks)


def codes_of(frame):
    return np.column_stack([frame[name].cat.codes for name in frame])


def families(network):
    names = list(network.levels)
    return [
        [names.index(parent) for parent, child in network.edges if child == name] + [place]
        for place, name in enumerate(names)
    ]


def shape_of(network):
    return [len(levels) for levels in network.levels.values()]


def arrays(network):
    shape = shape_of(network)
    return [
        table.to_numpy().reshape([shape[member] for member in family])
        for table, family in zip(network.tables.values(), families(network), strict=True)
    ]


def joint(network, tables=None):
    """The joint distribution, after one leading axis if the tables have one."""
    tables = arrays(network) if tables is None else tables
    operands = []
    for table, family in zip(tables, families(network), strict=True):
        operands += [table, [..., *family]]
    return np.einsum(*operands, [..., *range(len(tables))])


def matching(network, row):
    """A mask of the joint cells that agree with a row of codes."""
    mask = np.zeros(shape_of(network), bool)
    mask[tuple(slice(None) if code < 0 else code for code in row)] = True
    return mask


def conditional(network, distribution, target, given):
    names = list(network.levels)
    mass = distribution * matching(network, [given.get(name, -1) for name in names])
    mass = np.einsum(mass, [..., *range(len(names))], [..., *map(names.index, target)])
    mass = mass.reshape(*distribution.shape[: -len(names)], -1)
    return mass / mass.sum(axis=-1, keepdims=True)


def completed_counts(network, frame, prior=1.0):
    """For each node, the prior plus the counts (completion, *family) of every completion."""
    codes, shape = codes_of(frame), shape_of(network)
    rows, columns = np.nonzero(codes < 0)
    fillings = np.array(list(itertools.product(*(range(shape[column]) for column in columns))))
    filled = np.repeat(codes[None], len(fillings), axis=0)
    filled[:, rows, columns] = fillings
    found = []
    for family in families(network):
        counts = np.full([len(filled), *(shape[m] for m in family)], prior / shape[family[-1]])
        np.add.at(counts, (np.arange(len(filled))[:, None], *(filled[..., m] for m in family)), 1)
        found.append(counts)
    return found


def completed_tables(network, frame, prior=1.0):
    counts = completed_counts(network, frame, prior)
    return [table / table.sum(axis=-1, keepdims=True) for table in counts]


def exact_posterior(network, frame, prior=1.0):
    """Each cell's mean and sd in the mixture of Dirichlets, and the answers' log evidence."""
    counts = completed_counts(network, frame, prior)
    log_weights = 0
    for table in counts:
        rows = table.reshape(len(table), -1, table.shape[-1])
        empty = table.shape[-1] * gammaln(prior / table.shape[-1]) - gammaln(prior)
        log_weights += (gammaln(rows).sum(axis=2) - gammaln(rows.sum(axis=2)) - empty).sum(axis=1)
    weights, means, squares = softmax(log_weights), [], []
    for table in counts:
        total = table.sum(axis=-1, keepdims=True)
        means += [weights @ (table / total).reshape(len(table), -1)]
        squares += [weights @ (table * (table + 1) / total / (total + 1)).reshape(len(table), -1)]
    mean = np.concatenate(means)
    return mean, np.sqrt(np.concatenate(squares) - mean**2), np.logaddexp.reduce(log_weights)


def random_query(network, rng):
    """A target and evidence that are not one node given its parents."""
    while True:
        target, *others = map(str, rng.permutation(list(network.levels)))
        chosen = others[: rng.integers(len(others) + 1)]
        if set(chosen) != {parent for parent, child in network.edges if child == target}:
            return target, {name: int(rng.choice(network.levels[name])) for name in chosen}


def categorical(columns, levels):
    return pd.DataFrame({name: pd.Categorical(values, levels) for name, values in columns.items()})
