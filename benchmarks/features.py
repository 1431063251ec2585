"""Local features against principal components, for telling faces from other patches.

The official split of cbcl_faces, each image standardised. Every set of features is learned from
the training images and goes to the same classifier, scikit-learn's default SVC. A cover replaces
part of every test image with the training mean ("blank") or with noise of unit variance.
"""

import numpy as np
from _common import publish, start
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from corrkernel.estimators import LocalFeatures

COUNT = 40
COVERS = {"an eye": np.s_[:8, :9], "the mouth": np.s_[13:, :], "the right third": np.s_[:, 13:]}
SPOILED = 0.2  # the share of a filter's energy under the cover from which it is left out


def classifier(train, labels):
    """The SVC's decision function, through BLAS: LIBSVM's own is slow on 24,000 images."""
    gamma = 1 / (train.shape[1] * train.var())
    svc = SVC(gamma=gamma).fit(train, labels)
    return lambda rows: rbf_kernel(rows, svc.support_vectors_, gamma) @ svc.dual_coef_[0]


def concentration(filters, shape):
    """Medians of the energy within 3 pixels of a filter's peak, and of the pixels with 80%."""
    energy = filters**2 / (filters**2).sum(axis=1, keepdims=True)
    places = np.indices(shape).reshape(2, -1).T
    near = np.linalg.norm(places - places[energy.argmax(axis=1), None], axis=2) <= 3
    pixels = (np.sort(energy)[:, ::-1].cumsum(axis=1) < 0.8).sum(axis=1) + 1
    return f"{np.median((energy * near).sum(axis=1)):.0%}", f"{np.median(pixels):.0f}"


def main():
    tasks, _ = start(__doc__)
    data = np.load(tasks.ARRAYS / "cbcl_faces.npz")
    images, labels, is_test = data["X"].astype(float), data["y"], data["is_test"]
    shape, rows = images.shape[1:], images.reshape(len(images), -1)
    rows = (rows - rows.mean(axis=1, keepdims=True)) / np.maximum(rows.std(axis=1)[:, None], 1e-9)
    rows -= rows[~is_test].mean(axis=0)
    train, test = rows[~is_test], rows[is_test]
    noise = np.random.default_rng(0).normal(size=test.shape)
    covers = np.zeros((len(COVERS), *shape), bool)
    for cover, part in zip(covers, COVERS.values(), strict=True):
        cover[part] = True
    covers = covers.reshape(len(covers), -1)

    def auc(decide, signals, filters):
        return roc_auc_score(labels[is_test], decide(signals @ filters.T))

    transformers = {
        f"{COUNT} principal components": PCA(COUNT, svd_solver="full"),
        f"{COUNT} local features (default)": LocalFeatures(COUNT),
        "the same, not orthonormal": LocalFeatures(COUNT, orthonormal=False),
        f"{COUNT} local features of rank {2 * COUNT}": LocalFeatures(COUNT, rank=2 * COUNT),
    }
    sets = {name: each.fit(train).components_ for name, each in transformers.items()}
    sets["all pixels"] = np.eye(train.shape[1])
    clear, covered = [], []
    for name, filters in sets.items():
        decide = classifier(train @ filters.T, labels[~is_test])
        clear.append([name, f"{auc(decide, test, filters):.3f}", *concentration(filters, shape)])
        scores = []
        for cover in covers:
            blank, noisy = np.where(cover, 0, test), np.where(cover, noise, test)
            kept = filters[(filters**2) @ cover < SPOILED * (filters**2).sum(axis=1)]
            retrained = classifier(train @ kept.T, labels[~is_test]) if len(kept) else None
            visible = np.where(cover, 0, train)
            anew = (
                clone(transformers[name]).fit(visible).components_ if name in transformers else kept
            )
            scores.append(
                [
                    auc(decide, blank, filters),
                    auc(decide, noisy, filters),
                    auc(retrained, noisy, kept) if retrained else 0.5,
                    auc(classifier(visible @ anew.T, labels[~is_test]), blank, anew),
                    len(kept),
                ]
            )
        *areas, count = np.mean(scores, axis=0)
        covered.append([name, *(f"{area:.3f}" for area in areas), f"{count:.0f}"])
    header = ["Features", "AUC", "Energy within 3 pixels of the peak", "Pixels with 80% of it"]
    publish("features", header, clear)
    header = [
        f"Features; mean over covers on {', '.join(COVERS)}",
        "AUC, blank",
        "AUC, noise",
        "AUC, noise, classifier retrained without the covered features",
        "AUC, features and classifier relearned on the visible pixels",
        "Features not covered",
    ]
    publish("features-covered", header, covered)


if __name__ == "__main__":
    main()
