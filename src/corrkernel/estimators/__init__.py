"""scikit-learn estimators. A row of X is one signal, and each is treated alone."""

from corrkernel.estimators._features import LocalFeatures
from corrkernel.estimators._imputer import CorrelationImputer
from corrkernel.estimators._regressor import SparseKernelRegressor

__all__ = ["CorrelationImputer", "LocalFeatures", "SparseKernelRegressor"]

# Pickled pipelines name a class by its module, so that must be the public one.
CorrelationImputer.__module__ = LocalFeatures.__module__ = __name__
SparseKernelRegressor.__module__ = __name__
