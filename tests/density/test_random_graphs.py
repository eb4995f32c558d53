"""On random graphs, the interpreter and the compiled kernel agree with PyTensor."""

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse

from bayesprior.core.errors import ModelError
from bayesprior.core.isolation import graph_work
from bayesprior.density.numba_backend import Kernel
from bayesprior.density.numpy_backend.interpreter import Program
from bayesprior.density.tape.lanes import LEAST_POINTS
from bayesprior.density.tape.tape import Tape
from tests.density.reference import by_pytensor
from tests.marking import cases

SIZE = 3
POINTS = np.random.default_rng(0).normal(size=(12, SIZE)) * 1.5


def vector(a):
    return pt.broadcast_to(a if a.ndim < 2 else a[1], (SIZE,))


def matrix(a):
    return pt.broadcast_to(a, (SIZE, SIZE))


def number(a):
    return a if a.dtype != "bool" else a.astype("int8")


def real(a):
    return a.astype("float64")


def index(a):
    return (a > 0).astype("int64") + (a > 1)


def definite(a):
    square = real(matrix(pt.tanh(real(a))))
    return square @ square.T + np.eye(SIZE)


OPERATIONS = [
    lambda a, b, c: a + b,
    lambda a, b, c: pt.add(a, b, c),
    lambda a, b, c: a * b,
    lambda a, b, c: number(a) - number(b),
    lambda a, b, c: a / (1.5 + abs(real(b))),
    lambda a, b, c: number(a) // (1 + index(b)),
    lambda a, b, c: number(a) % (1 + index(b)),
    lambda a, b, c: number(a) ** 2,
    lambda a, b, c: (1 + abs(real(a))) ** pt.tanh(real(b)),
    lambda a, b, c: a > 0.3,
    lambda a, b, c: pt.le(a, number(b) + 0.123),
    lambda a, b, c: (a > 0.1) & ~(b > 0.6) | (c > 1.1),
    lambda a, b, c: pt.maximum(a, b),
    lambda a, b, c: pt.minimum(a, b),
    lambda a, b, c: pt.clip(number(a), number(b), number(c)),
    lambda a, b, c: pt.switch(a > 0.2, b, c),
    lambda a, b, c: ifelse(a.sum() > 0.2, real(vector(b)), real(vector(c))),
    lambda a, b, c: pt.sign(number(a)),
    lambda a, b, c: pt.floor(real(a) + 0.123),
    lambda a, b, c: pt.round(real(a) + 0.123),
    lambda a, b, c: pt.clip(real(a) + 0.123, -9, 9).astype("int32"),
    lambda a, b, c: pt.sigmoid(real(a)),
    lambda a, b, c: pt.softplus(real(a)),
    lambda a, b, c: pt.log1mexp(-0.1 - abs(real(a))),
    lambda a, b, c: pt.gammaln(1 + abs(real(a))),
    lambda a, b, c: pt.erf(real(a)),
    lambda a, b, c: a.sum(),
    lambda a, b, c: matrix(a).sum(axis=0),
    lambda a, b, c: vector(a).prod(),
    lambda a, b, c: matrix(a).max(axis=1),
    lambda a, b, c: a.min(),
    lambda a, b, c: a.mean(),
    lambda a, b, c: (a > 0.2).any(),
    lambda a, b, c: (matrix(a) > 0.2).all(axis=0),
    lambda a, b, c: pt.logsumexp(real(vector(a))),
    lambda a, b, c: pt.special.softmax(real(matrix(a)), axis=0),
    lambda a, b, c: pt.cumsum(vector(a)),
    lambda a, b, c: pt.cumprod(pt.tanh(real(matrix(a))), axis=0),
    lambda a, b, c: pt.sort(number(matrix(a)), axis=0),
    lambda a, b, c: pt.median(real(vector(a))),
    lambda a, b, c: matrix(a).T,
    lambda a, b, c: vector(a)[::-1],
    lambda a, b, c: matrix(a)[[2, 0, 0], [1, -1, 0]],
    lambda a, b, c: vector(a)[index(b)],
    lambda a, b, c: matrix(a)[index(vector(b))],
    lambda a, b, c: matrix(a)[:, index(b.sum())],
    lambda a, b, c: vector(a)[vector(b) > 0.2].sum(),
    lambda a, b, c: real(vector(a))[[0, 0, 2]].inc(real(vector(b))),
    lambda a, b, c: real(matrix(a))[1].set(real(vector(b))),
    lambda a, b, c: real(matrix(a))[:, 1:].inc(real(b).sum()),
    lambda a, b, c: pt.stack([a.sum(), b.max(), c.min()]),
    lambda a, b, c: pt.concatenate([vector(a)[:1], vector(b)[1:]]),
    lambda a, b, c: matrix(a).T.reshape((-1,))[2:5],
    lambda a, b, c: pt.outer(number(vector(a)), number(vector(b))),
    lambda a, b, c: real(matrix(a)) @ real(vector(b)),
    lambda a, b, c: pt.dot(number(vector(a)), real(matrix(b))),
    lambda a, b, c: pt.diag(vector(a)),
    lambda a, b, c: pt.diagonal(matrix(a)),
    lambda a, b, c: pt.linalg.cholesky(definite(a)),
    lambda a, b, c: pt.linalg.inv(definite(a)),
    lambda a, b, c: pt.linalg.solve_triangular(definite(a), real(vector(b)), lower=False),
]


def random_graphs(seed, steps):
    """The point, and a weighted total of each value made from it, so that no entry goes unseen."""
    rng = np.random.default_rng(seed)
    x = pt.tensor(shape=(SIZE,), dtype="float64")
    pool = [x, x[0], x[1] > 0, x > 0.5, pt.outer(x, x[::-1])]
    pool += [pt.constant(rng.normal(size=SIZE)), pt.constant(np.array([2, -1, 0]))]
    for _ in range(steps):
        operation = OPERATIONS[rng.integers(len(OPERATIONS))]
        pool.append(operation(*(pool[i] for i in rng.integers(len(pool), size=3))))
    return x, [(real(v) * rng.normal(size=(SIZE,) * v.ndim)).sum() for v in pool[-steps:]]


@pytest.mark.parametrize("seed", cases(range(40), range(35, 40)))
def test_interpreter(seed):
    with graph_work():
        x, graphs = random_graphs(seed, 12)
        expected = by_pytensor(x, graphs, POINTS)
    found = Program(graphs)({x: POINTS}, {}, len(POINTS))
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_kernel(seed):
    with graph_work():
        x, graphs = random_graphs(seed, 10)
        totals = [x.sum() + sum(graphs[:5]), x.sum() + sum(graphs[5:])]
        expected = by_pytensor(x, totals, POINTS)
        found = Kernel([x], totals).bind({})(POINTS, False, 1, 1)[:2]
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("seed", cases(range(40), range(35, 40)))
def test_tape(seed):
    with graph_work():
        x, graphs = random_graphs(seed, 12)
        totals = [sum(graphs[:6]), sum(graphs[6:])]
        expected = by_pytensor(x, totals, POINTS)
    try:
        kernel = Tape([x], totals, {}).kernel()
    except ModelError as error:
        assert "its length varies" in str(error)
        return
    for repeats in (1, LEAST_POINTS):  # one at a time, and side by side
        found = kernel(POINTS.repeat(repeats, axis=0), False, 1, 1)[:2]
        np.testing.assert_allclose(found, np.repeat(expected, repeats, 1), rtol=1e-6, atol=1e-6)
