import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import linalg
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from molehunt.graphs import CGLE, ISDBSCAN
from molehunt.graphs.neighbours import find_nearest_points


@pytest.mark.parametrize("distribution", ["normal", "lattice", "distant clusters"])
@given(size=st.integers(1, 400), count=st.integers(1, 12), seed=st.integers(0, 9))
def test_nearest_points_match_brute_force_with_ties_broken_by_index(distribution, size, count, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(size + 150, 5))
    if distribution == "lattice":
        values = values.round()
    elif distribution == "distant clusters":  # a float32 matrix product cannot rank the points within one
        values = values / 100 + 100 * rng.integers(2, size=(len(values), 1))
    points, queries = np.split(values.astype(np.float32), [size])
    indices, distances = find_nearest_points(points, queries, min(count, size))
    expected = cdist(queries, points).astype(np.float32)
    np.testing.assert_array_equal(indices, np.argsort(expected, kind="stable")[:, :count])
    np.testing.assert_array_equal(distances, np.sort(expected)[:, :count])


@pytest.mark.parametrize("size", [200, 3000])
def test_eigenvalues_and_subspace_match_scipy(size):
    rows = np.random.default_rng(0).normal(size=(size, 4))
    rows[: size // 4] += 30  # a second connected component
    model = CGLE().fit(rows)
    component_count = csgraph.connected_components(model.graph_)[0]
    laplacian = csgraph.laplacian(model.graph_).tocsc()
    values, vectors = eigsh(laplacian, component_count + 20, sigma=-0.01, v0=np.ones(size))
    nonzero = np.flatnonzero(values > 1e-9)[:20]
    assert component_count > 1
    np.testing.assert_allclose(model.eigenvalues_[0], values[nonzero], rtol=1e-3)
    assert linalg.subspace_angles(model.embedding_, vectors[:, nonzero]).max() < 0.05
    np.testing.assert_allclose(model.embedding_.std(axis=0), 1, atol=1e-3)


def test_transform_interpolates_along_a_manifold():
    def make_spiral(angles):
        return np.column_stack([angles * np.cos(angles), angles * np.sin(angles)])

    training_angles = np.linspace(3, 12, 500)
    test_angles = np.linspace(3.1, 11.9, 37)
    model = CGLE(components=1, epsilon=0.3)
    embedded = model.fit_transform(make_spiral(training_angles))[:, 0]
    assert abs(np.corrcoef(embedded, training_angles)[0, 1]) > 0.95
    expected = np.interp(test_angles, training_angles, embedded)
    np.testing.assert_allclose(model.transform(make_spiral(test_angles))[:, 0], expected, atol=0.03)


def test_rows_without_neighbours_are_embedded_at_the_origin():
    cluster = np.column_stack([np.zeros(100), np.random.default_rng(0).normal(size=(100, 2))])
    model = CGLE(role=0)
    embedded = model.fit_transform(np.vstack([cluster, [[1, 0, 0]], [[2, 1, 1]] * 5]))
    assert embedded[:100].any(axis=0).all()
    assert not embedded[100:].any()
    assert not model.transform([[9, 0, 0], [0, 1e3, 1e3], [np.nan, 0, 0]]).any()
    np.testing.assert_array_equal(model.transform(cluster), embedded[:100])


@pytest.mark.parametrize("model", [CGLE(components=2), ISDBSCAN(epsilon=0.5)], ids=type)
def test_passes_the_estimator_checks_of_scikit_learn(model):
    check_estimator(model, on_skip=None)


@given(arrays(int, (60, 2), elements=st.integers(0, 14), fill=st.nothing()))
def test_clusters_match_dbscan(points):
    labels = ISDBSCAN(epsilon=1.5).fit(points).labels_
    expected = DBSCAN(1.5, min_samples=3).fit(points)
    np.testing.assert_array_equal(labels == -1, expected.labels_ == -1)
    cores = expected.core_sample_indices_
    assert adjusted_rand_score(labels[cores], expected.labels_[cores]) == 1


def test_drops_only_majority_class_noise_and_never_most_of_that_class():
    points = np.array([[0, 0]] * 6 + [[0, 5]] * 3 + [[0, 9], [0, 12], [1, 0]])
    classes = ["ok"] * 6 + ["leak"] * 3 + ["ok", "leak", "ok"]
    model = ISDBSCAN(role=0).fit(points, classes)
    assert model.states_[model.labels_[[0, 6]]].tolist() == ["ok", "leak"]
    assert np.flatnonzero(~model.selected_).tolist() == [9, 11]
    scattered = ISDBSCAN().fit(np.arange(12)[:, None], classes)
    assert (set(scattered.labels_), scattered.selected_.all(), len(scattered.states_)) == ({-1}, True, 0)
