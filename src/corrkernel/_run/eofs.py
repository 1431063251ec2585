"""The empirical orthogonal functions of filled signals.

With anomalies A (signals, sites) about each site's mean and weights w that sum to one, the
singular value decomposition A √w = U S Vᵀ gives the scores U S and the patterns V / √w.
"""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import svds

from corrkernel._base.arrays import Floats, Ints
from corrkernel._run.blocks import spans
from corrkernel._run.fill import FilledBlock
from corrkernel._run.passes import each_block
from corrkernel._run.results import Fill, SolvedFill

_TIE = 1e-6  # loadings this near the largest count as equal to it
_LEAST_WEIGHT = 1e-6  # of a site, as a share of the largest


class Modes(NamedTuple):
    """The leading modes of one variable."""

    patterns: Floats  # (modes, sites), with a weighted mean square of one
    scores: Floats  # (signals, modes)
    shares: Floats  # (modes,), of the weighted variance


def leading_modes(
    fill: Fill, columns: Sequence[Ints], areas: Sequence[Floats], count: int
) -> list[Modes]:
    """Those of each variable, which has these `columns` of the matrix with these `areas`."""
    _check_count(count, fill.layout.n_signals, min(map(len, columns)))  # before any solve
    with ExitStack() as files:

        def room(sites: int) -> Floats:
            """A lazy result is solved once, and waits on disk for the solver's many passes."""
            shape = fill.layout.n_signals, sites
            if isinstance(fill, SolvedFill):
                return np.empty(shape)
            return np.memmap(files.enter_context(tempfile.TemporaryFile()), float, shape=shape)

        matrices = [room(len(own)) for own in columns]

        def sink(rows: Ints, parts: list[Floats]) -> None:
            for matrix, part in zip(matrices, parts, strict=True):
                matrix[rows] = part

        each_block(fill, partial(_values, columns), sink, "Filling")
        return [_modes(matrix, own, count) for matrix, own in zip(matrices, areas, strict=True)]


def _values(columns: Sequence[Ints], block: FilledBlock) -> list[Floats]:
    values = block.mean()
    return [values[:, own] for own in columns]


def _check_count(count: int, signals: int, sites: int) -> None:
    if count > (most := min(signals - 1, sites)):
        raise ValueError(
            f"{signals:,} signals on {sites:,} sites without a missing value have at most "
            f"{most:,} modes, not {count:,}. Ask for fewer."
        )


def _modes(values: Floats, areas: Floats, count: int) -> Modes:
    """Overwrites `values`. A site that was left missing at some step takes no part."""
    level = values.mean(axis=0)
    complete = np.isfinite(level)
    _check_count(count, len(values), int(complete.sum()))
    roots, total = np.sqrt(areas * complete / areas[complete].sum()), 0.0
    # The cells at a pole have no area, but their loadings must still be found.
    roots = np.maximum(roots, _LEAST_WEIGHT * roots.max())
    for span in spans(*values.shape):
        part = values[span.start : span.stop]
        part[:] = np.nan_to_num(part - level) * roots
        total += float(np.vdot(part, part))
    if not total:
        raise ValueError("No site varies from one signal to another, so there are no modes.")
    if 2 * count < min(values.shape):
        left, singular, right = svds(values, count, random_state=0)
    else:
        left, singular, right = np.linalg.svd(values, full_matrices=False)
    order = np.argsort(-singular, kind="stable")[:count]
    scores, patterns = left[:, order] * singular[order], right[order] / roots * complete
    signs = _signs(patterns, scores)
    patterns = np.where(complete, patterns * signs[:, None], np.nan)
    return Modes(patterns, scores * signs, singular[order] ** 2 / total)


def _signs(patterns: Floats, scores: Floats) -> Floats:
    """Make the largest loading positive or, of an even dipole, the largest score."""
    lean = patterns.max(axis=1) + patterns.min(axis=1)
    even = np.abs(lean) < _TIE * np.abs(patterns).max(axis=1)
    return np.where(np.where(even, scores.max(axis=0) + scores.min(axis=0), lean) < 0, -1.0, 1.0)
