"""Our DBSCAN, held against scikit-learn's."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grainwire.memory import dbscan as module
from grainwire.memory.dbscan import dbscan
from support.needs import library


def check(points, weights, eps, least):
    # For a few points it would choose brute force, which rounds a distance otherwise.
    peer = library("sklearn.cluster").DBSCAN(eps, min_samples=least, algorithm="kd_tree")
    expected = peer.fit_predict(points, sample_weight=weights)
    assert dbscan(points, weights, eps, least).tolist() == expected.tolist()


@given(
    seed=st.integers(0, 2**32),
    count=st.integers(1, 300),
    eps=st.sampled_from([0.003, 0.3, 1.0, 3.0]),
    spread=st.sampled_from([0.5, 3, 8, 20]),
    steps=st.sampled_from([1, 2, 10, 10**6]),  # to an eps: on a coarse grid, many distances tie
    origin=st.sampled_from([0, -7, 5_000_000, 1e13]),
    least=st.integers(1, 12),
    at_once=st.sampled_from([50, module._PAIRS_AT_ONCE]),
)
def test_the_labels_are_scikit_learns(seed, count, eps, spread, steps, origin, least, at_once):
    chance = np.random.default_rng(seed)
    points = origin + np.round(chance.uniform(0, spread, (count, 2)) * steps) * (eps / steps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_PAIRS_AT_ONCE", at_once)
        check(points, chance.integers(1, 4, count), eps, least)


def test_a_long_path_in_any_order():
    chance = np.random.default_rng(0)
    points = chance.permutation(chance.normal(0.3, 0.4, (20_000, 2)).cumsum(axis=0))
    check(points, np.ones(len(points), int), 1.0, 3)


def test_a_crowd_takes_little_memory():
    points = np.random.default_rng(0).uniform(0, 0.5, (3000, 2))  # 9 million pairs, of 16 bytes
    tracemalloc.start()
    labels = dbscan(points, np.ones(len(points), int), 1.0, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any() and peak < 10 << 20
