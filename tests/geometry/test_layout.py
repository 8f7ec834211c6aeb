import numpy as np
import pytest

from graphcast_lite.geometry import Edges
from graphcast_lite.geometry.layout import NOWHERE, chunking, distinct_rows, in_slots, tabulate


@pytest.mark.parametrize("seed", range(20))
def test_every_edge_gets_exactly_one_slot(seed):
    random = np.random.default_rng(seed)
    sources, targets, count, slots = random.integers(1, [30, 30, 400, 9])
    senders = random.integers(sources, size=count)
    receivers = (targets * random.random(count) ** 3).astype(int)  # some crowded, some with none
    edges = Edges(senders, receivers, np.arange(count)[:, None])
    links, edge = in_slots(edges, sources, targets, slots, [None, 40][seed % 2], reverse=True)

    chunks, _, groups = links.filled.shape
    owner = np.arange(targets) if links.receivers is None else links.receivers.ids
    owner = np.broadcast_to(owner.reshape(chunks, 1, groups), links.filled.shape)
    number = edge.ravel()[links.filled.ravel()]
    assert sorted(number) == list(range(count))
    np.testing.assert_array_equal(owner[links.filled], receivers[number])
    np.testing.assert_array_equal(links.senders.ids.ravel()[links.filled.ravel()], senders[number])


@pytest.mark.parametrize("seed", range(10))
def test_tables_list_each_nodes_rows(seed):
    random = np.random.default_rng(seed)
    ids = (12 * random.random((3, 60)) ** 2).astype(int)
    ids[random.random(ids.shape) < 0.2] = NOWHERE
    segments = tabulate(ids, 12)
    for chunk in range(3):
        columns = [c[c != NOWHERE].tolist() for table in segments.tables for c in table[chunk].T]
        listed = {int(n): c for n, c in zip(segments.owners[chunk], columns, strict=True) if c}
        nodes = set(ids[chunk].tolist()) - {NOWHERE}
        assert listed == {node: np.flatnonzero(ids[chunk] == node).tolist() for node in nodes}


@pytest.mark.parametrize(
    ("rows", "limit", "expected"),
    [
        (100, None, (1, 120)),
        (96, 100, (1, 96)),
        (100, 30, (3, 48)),
        (1_038_240, 2**16, (16, 64_896)),
        (40_962, 2048, (20, 2064)),
    ],
)
def test_chunks_are_few_and_within_the_limit(rows, limit, expected):
    assert chunking(rows, limit) == expected
    assert chunking(expected[0] * expected[1], limit) == expected  # padded rows need no more


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_distinct_rows_give_back_every_row(dtype):
    rows = np.random.default_rng(0).integers(3, size=(200, 4)).astype(dtype)
    distinct, places = distinct_rows(rows)
    assert len(distinct) == len(np.unique(rows, axis=0))
    np.testing.assert_array_equal(distinct[places], rows)
