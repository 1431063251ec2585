"""Redraw figure 1 of Poggio and Girosi (1998): what sparsification does to a component.

python examples/figure_1.py [-o figure_1.png]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

from corrkernel import methods

EIGENVALUES = np.array([2.0, 0.5])
EPSILON = GAMMA = 0.75


def draw() -> Figure:
    projections = np.linspace(-4, 4, 321)
    both = np.column_stack([projections, projections])
    sparse = methods.sparse_components(both, EIGENVALUES, EPSILON)
    regularized = methods.regularized_components(both, EIGENVALUES, GAMMA)

    figure = Figure(figsize=(9, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.set(title=f"Sparsification (eq. 31), ε = {EPSILON}", ylabel="coefficient $b_n$")
    right.set(title=f"Regularization (eq. 29), γ = {GAMMA}")
    for axes, coef in (left, sparse), (right, regularized):
        axes.plot(projections, coef, label=[rf"$\lambda_n$ = {value}" for value in EIGENVALUES])
        axes.plot(projections, projections, ":", color="grey", label="unchanged")
        axes.set(xlabel=r"projection $\langle g, \phi_n \rangle$", xlim=(-4, 4), ylim=(-4, 4))
        axes.grid(alpha=0.3)
        axes.legend()
    arrow = {"arrowstyle": "->", "color": "C0"}
    left.annotate(r"$\lambda_n \epsilon$", (EIGENVALUES[0] * EPSILON, 0), (2, -1), arrowprops=arrow)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Redraw figure 1 of the paper.")
    parser.add_argument("-o", "--output", default="figure_1.png", help="the picture to write")
    output = parser.parse_args().output
    draw().savefig(output, dpi=120)
    print(f"Wrote {output}")
