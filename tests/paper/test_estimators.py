"""The estimators under scikit-learn's own checks, in its tools, and against its estimators."""

import numpy as np
import pandas as pd
import pytest
from fields import fields, hide, rmse
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import euclidean_distances, laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

from corrkernel.estimators import CorrelationImputer, LocalFeatures, SparseKernelRegressor

RNG = np.random.default_rng(0)
POINTS, NEW = RNG.normal(size=(80, 3)), RNG.normal(size=(20, 3))
TARGET = np.sin(2 * POINTS[:, 0]) + POINTS[:, 1] + 0.1 * RNG.normal(size=80)
ROWS = fields(90, (6, 8)).reshape(90, -1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        CorrelationImputer(kernel="correlation", gamma=0.1),  # the default tunes in every check
        LocalFeatures(),
        LocalFeatures(2, orthonormal=False),
        SparseKernelRegressor(),
        SparseKernelRegressor("precomputed"),
    ],
    ids=repr,
)
def test_scikit_learns_checks(estimator):
    refused = {"check_positive_only_tag_during_fit": "its precomputed kernel is indefinite"}
    precomputed = estimator.get_params().get("kernel") == "precomputed"
    results = check_estimator(estimator, expected_failed_checks=refused if precomputed else None)
    assert sum(result["status"] == "passed" for result in results) > 35


def test_the_default_imputer_beats_neighbours_and_fills_everything():
    given = hide(ROWS[60:], 0.6)
    given[0] = np.nan
    archive = np.where(np.arange(48) == 20, np.nan, ROWS[:60])
    imputer = CorrelationImputer(shape=(6, 8)).fit(archive)
    filled, seen = imputer.transform(given), ~np.isnan(given)
    np.testing.assert_array_equal(filled[seen], given[seen])
    np.testing.assert_allclose(filled[0], imputer.model_.mean.ravel())
    np.testing.assert_allclose(imputer.transform(given[:1]), filled[:1])
    rival = KNNImputer().fit(ROWS[:60]).transform(given)
    assert rmse(filled, ROWS[60:], given) < 0.8 * rmse(rival, ROWS[60:], given)


def test_a_search_over_a_pipeline_keeps_the_columns_names(tmp_path):
    table = pd.DataFrame(hide(ROWS, 0.2)).add_prefix("pixel")
    pipeline = make_pipeline(
        CorrelationImputer(shape=(6, 8), kernel="correlation", gamma=0.1),
        LocalFeatures(),
        RidgeClassifier(),
        memory=str(tmp_path),
    ).set_output(transform="pandas")
    labels = ROWS[:, 10] - ROWS[:, 34] > np.median(ROWS[:, 10] - ROWS[:, 34])
    search = GridSearchCV(pipeline, {"localfeatures__n_components": [1, 12]}, cv=2)
    search.fit(table, labels)
    assert search.best_params_ == {"localfeatures__n_components": 12}
    assert search.best_score_ > 0.75
    features = search.best_estimator_[:-1].transform(table)
    assert list(features) == [f"local_pixel{site}" for site in search.best_estimator_[1].sites_]


def test_local_features_are_a_rotation_of_the_components_that_is_local():
    rows = fields(300).reshape(300, -1)
    local, pca = LocalFeatures(20).fit(rows), PCA(20, svd_solver="full").fit(rows)
    np.testing.assert_allclose(
        *(euclidean_distances(each.transform(rows[:9])) for each in (local, pca)), atol=1e-6
    )
    assert (local.components_**4).sum() > 2 * (pca.components_**4).sum()
    finer = LocalFeatures(20, rank=40).fit(rows)
    assert (finer.components_**4).sum() > 1.3 * (local.components_**4).sum()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", laplacian_kernel])
@pytest.mark.parametrize("dense_points", [0, 1000])
def test_the_regressor_agrees_with_libsvm(kernel, dense_points, monkeypatch):
    monkeypatch.setattr("corrkernel.estimators._regressor._DENSE_POINTS", dense_points)
    X, y = np.r_[POINTS, POINTS[:9]], np.r_[TARGET, TARGET[:9]]
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    options = {"kernel": kernel, "C": 2, "epsilon": 0.2, "gamma": 0.3, "coef0": 1, "tol": 1e-6}
    ours = SparseKernelRegressor(**options).fit(X, y, weights)
    np.testing.assert_allclose(
        ours.predict(NEW), SVR(**options).fit(X, y, weights).predict(NEW), atol=1e-3
    )
    assert (np.abs(ours.dual_coef_) <= 2 * weights[ours.support_] * (1 + 1e-12)).all()


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1, 1e9)])
def test_the_regressors_defaults_are_those_of_svr_in_any_units(unit, offset):
    regressor = SparseKernelRegressor().fit(unit * POINTS + offset, TARGET)
    found = regressor.predict(unit * NEW + offset)
    np.testing.assert_allclose(found, SVR(tol=1e-6).fit(POINTS, TARGET).predict(NEW), atol=2e-3)


def test_a_search_slices_a_precomputed_kernel_and_infinite_c_holds_the_tube():
    K, grid = laplacian_kernel(POINTS), {"C": [0.01, np.inf]}
    sliced = GridSearchCV(SparseKernelRegressor("precomputed", tol=1e-7), grid).fit(K, TARGET)
    direct = GridSearchCV(SparseKernelRegressor(laplacian_kernel, tol=1e-7), grid)
    assert sliced.best_score_ == pytest.approx(direct.fit(POINTS, TARGET).best_score_)
    assert np.abs(sliced.predict(K) - TARGET).max() == pytest.approx(0.1, abs=1e-6)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (CorrelationImputer(shape=(2, 2)), "3 columns"),
        (LocalFeatures(4), "only 3 directions"),
        (LocalFeatures(3, rank=2), "rank must be .* at least 3"),
        (SparseKernelRegressor("precomputed"), "square"),
        (SparseKernelRegressor("sigmoid"), "kernel must be one of"),
        (SparseKernelRegressor(lambda a, b: 1.0), "their matrix"),
        (SparseKernelRegressor(C=-1), "C must be"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(POINTS, TARGET)


def test_the_imputer_matches_a_table_of_coordinates_by_name():
    table = pd.DataFrame(hide(ROWS[:20, :6], 0.2), columns=list("abcdef"))
    coords = pd.DataFrame({"x": [0.0, 1, 3, 7, 8, 20]}, list("abcdef"))
    by_position, by_name = (
        CorrelationImputer(coords=given).fit_transform(table)
        for given in (coords.reset_index(drop=True), coords.iloc[[2, 0, 5, 1, 4, 3]])
    )
    np.testing.assert_array_equal(by_name, by_position)


def test_a_misspelt_name_does_not_put_the_coordinates_in_order():
    table = pd.DataFrame(ROWS[:, :4], columns=list("abcd"))
    coords = pd.DataFrame({"x": [4.0, 3, 2, 1]}, index=["d", "c", "b", "aa"])
    with pytest.raises(ValueError, match="no row for 'a'"):
        CorrelationImputer(coords=coords).fit(table)


def test_one_number_weighs_every_sample():
    points, targets = np.arange(6.0)[:, None], np.sin(np.arange(6.0))
    one, each = (
        SparseKernelRegressor(C=0.1).fit(points, targets, weight).predict(points)
        for weight in (2.0, np.full(6, 2.0))
    )
    np.testing.assert_allclose(one, each)
