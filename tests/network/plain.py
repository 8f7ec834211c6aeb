"""What the network's tests share: random inputs and comparisons."""

import jax
import jraph
import numpy as np

WIDTH = 4


def random_weights(network, *arguments):
    """Biases and scales too, unlike Haiku's. And nothing has to be compiled for them."""
    random = np.random.default_rng(1)
    shapes = jax.eval_shape(network.init, jax.random.key(0), *arguments)
    return jax.tree.map(lambda s: random.normal(0, 0.4, s.shape).astype("f4"), shapes)


def assert_close(found, expected, tolerance=1e-4):
    """Each array, by norm."""
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
        assert a.shape == b.shape
        assert np.linalg.norm(a - b) <= tolerance * np.linalg.norm(b)


def random_graph(seed, nodes=9, edges=16, globals_=(WIDTH,)):
    """With loops, repeated edges and, as a rule, nodes that receive nothing."""
    random = np.random.default_rng(seed)
    senders, receivers = random.integers(nodes, size=(2, edges), dtype=np.int32)
    return jraph.GraphsTuple(
        nodes=random.standard_normal((nodes, WIDTH), np.float32),
        edges=random.standard_normal((edges, WIDTH), np.float32),
        globals=globals_ and random.standard_normal((1, *globals_), np.float32),
        senders=senders,
        receivers=receivers,
        n_node=np.array([nodes], np.int32),
        n_edge=np.array([edges], np.int32),
    )


def features(graph):
    return jax.tree.leaves((graph.nodes, graph.edges, graph.globals))
