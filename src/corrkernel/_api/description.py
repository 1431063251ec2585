"""A model in one line."""

from corrkernel._api.validation import Validation, first_figures
from corrkernel._archive.labels import listing
from corrkernel._prior.mean import Cycle
from corrkernel._prior.variables import Variable
from corrkernel._run.parts import ModelParts
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.predictor import CorrelationPredictor


def describe(model: ModelParts, validation: Validation) -> str:
    """What it learned from, what it chose, and its error. A figure is the first target's."""
    fitted, catalogue, inside, _ = model
    predictor, cycles = fitted.lone, cycle_names(fitted)
    parts = ["localised kernel"]
    if isinstance(predictor, CorrelationPredictor):
        parts = [f"correlation kernel, d={predictor.d:g}, gamma={predictor.gamma:.3g}"]
    parts.append(f"rank {fitted.spectrum.rank}")
    parts += [f"{each.transform} transform{of}" for each, of in transformed_targets(fitted)]
    parts += [f"window {fitted.window}"] * (fitted.window > 0)
    parts += [f"cycles ({', '.join(cycles)})"] * bool(cycles)
    parts += ["folded time"] * fitted.is_folded
    parts += ["nonlinear response"] * fitted.responds
    parts += ["learned correction"] * bool(fitted.timing and fitted.timing.corrected)
    where = f"on {inside.sum():,} sites of {model.grid.summary()}"
    where = where if model.grid.dims else "at one place"
    scored, figures = first_figures(validation)
    error, names = f"{figures.rmse:.4g}", catalogue.names
    if len(names) > 1:
        helpers = names[catalogue.targets :]
        where += f", for {listing(names[: catalogue.targets])}"
        where += f" with the help of {listing(helpers)}" * bool(helpers)
        error += f" in {scored!r}"
    signals = f"{fitted.signals:,} signal{'s' * (fitted.signals != 1)}"
    return f"<Model of {signals} {where}: {', '.join(parts)}; held-out RMSE {error}>"


def transformed_targets(fitted: Fitted) -> list[tuple[Variable, str]]:
    """The targets that have a transform, each with the words that name it among several."""
    return [
        (variable, f" of {variable.name}" * bool(variable.name))
        for variable in fitted.variables.each
        if variable.transform != "none" and variable.target
    ]


def cycle_names(fitted: Fitted) -> list[str]:
    """The cycles that the mean has, and the summer time that they follow."""
    parts = fitted.timing.folds.moments.mean.parts if fitted.timing else ()
    cycles = [part for part in parts if isinstance(part, Cycle)]
    rules = [f"summer time of {cycle.summer.rule}" for cycle in cycles if cycle.summer]
    return list(dict.fromkeys([*(cycle.name for cycle in cycles), *rules]))
