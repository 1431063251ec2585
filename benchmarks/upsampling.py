"""Super-resolution by 4 of unseen images, beside bicubic interpolation and principal components."""

import numpy as np
from _common import publish, start, timed
from PIL import Image
from scipy.ndimage import map_coordinates

import corrkernel as ck

FACTOR, OFFSET = 4, 2


def coarsened(images, kind):
    if kind == "sample":
        return images[:, OFFSET::FACTOR, OFFSET::FACTOR]
    count, height, width = images.shape
    return images.reshape(count, height // FACTOR, FACTOR, width // FACTOR, FACTOR).mean((2, 4))


def bicubics(coarse, shape, kind):
    """SciPy's cubic spline and, where its pixel centres fit, Pillow's bicubic."""
    centre = OFFSET if kind == "sample" else (FACTOR - 1) / 2
    at = (np.indices(shape) - centre) / FACTOR
    yield np.array([map_coordinates(image, at, order=3, mode="nearest") for image in coarse])
    if kind == "average":
        images = (Image.fromarray(image.astype(np.float32)) for image in coarse)
        yield np.array([image.resize(shape[::-1], Image.Resampling.BICUBIC) for image in images])


def principal_fits(archive, coarse, kind):
    """Least squares on the leading components, at a range of ranks."""
    mean = archive.mean(axis=0)
    components = np.linalg.svd((archive - mean).reshape(len(archive), -1), full_matrices=False)[2]
    design = coarsened(components.reshape(-1, *mean.shape), kind).reshape(len(components), -1)
    given = (coarse - coarsened(mean[None], kind)).reshape(len(coarse), -1)
    for rank in np.unique(np.geomspace(5, min(len(archive) - 1, given.shape[1]), 24).astype(int)):
        scores = np.linalg.lstsq(design[:rank].T, given.T)[0].T
        yield mean + (scores @ components[:rank]).reshape(-1, *mean.shape)


def least_rmse(estimates, truth):
    return f"{min(np.sqrt(np.mean((estimate - truth) ** 2)) for estimate in estimates):.2f}"


if __name__ == "__main__":
    tasks, _ = start(__doc__)
    rows = []
    for name in "pedestrians", "orl_faces":
        archive, test = tasks.split(name)
        model, mean = ck.fit(archive), archive.mean(axis=0)
        for kind, offset in ("average", 0), ("sample", OFFSET):
            coarse = coarsened(test, kind)
            result, seconds = timed(model.upsample, coarse, FACTOR, kind=kind, offset=offset)
            lower, upper = result.interval(0.95)
            coverage = ((lower <= test) & (test <= upper))[result.filled].mean()
            anomalies = coarse - coarsened(mean[None], kind)
            methods = [
                [result.mean],
                bicubics(coarse, mean.shape, kind),
                (mean + fine for fine in bicubics(anomalies, mean.shape, kind)),
                principal_fits(archive, coarse, kind),
            ]
            errors = [least_rmse(estimates, test) for estimates in methods]
            rows.append([name, f"{kind}s", *errors, f"{coverage:.1%}", f"{seconds:.1f}"])
    header = ["Data", "From", "corrkernel RMSE", "Bicubic", "Bicubic of the anomaly"]
    publish("upsampling", [*header, "PCA, best rank", "95% coverage", "Seconds"], rows)
