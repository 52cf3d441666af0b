"""The median regret of BoTorch's default model and log expected improvement, after 50 evaluations.

    ./python optimisation.py [SEEDS]

It does the work of the example bayesian_optimisation.rs: ten random points, and then each next one from
ten starts among 512, on the unit cube.
"""

import statistics
import sys
import warnings

import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.test_functions import Branin, Hartmann
from gpytorch.mlls import ExactMarginalLogLikelihood


def fit(x, y):
    model = SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def suggest(x, y):
    cube = torch.tensor([[0.0], [1.0]], dtype=x.dtype).expand(2, x.shape[1])
    return optimize_acqf(LogExpectedImprovement(fit(x, y), y.max()), cube, q=1, num_restarts=10, raw_samples=512)[0]


def regret(problem, seed):
    torch.manual_seed(seed)
    low, high = problem.bounds
    x = torch.rand(10, problem.dim, dtype=torch.float64)
    while len(x) < 50:
        x = torch.cat([x, suggest(x, -problem(low + x * (high - low))[:, None])])
    return problem(low + x * (high - low)).min().item() - problem.optimal_value


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
    for name, problem in (("Branin", Branin()), ("Hartmann-6", Hartmann(6))):
        print(f"{name}: median regret {statistics.median(regret(problem, seed) for seed in seeds):.2e}", flush=True)
