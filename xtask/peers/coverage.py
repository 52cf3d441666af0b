"""How often 95% intervals hold a new target, on small generated tables.

    ./python coverage.py [ours] [sklearn] [botorch] [--seed S] [--draws N]

Build xtask in release mode first. Each cell averages N draws of each kind of function, scaled to a variance
of 1, with 300 test rows. scikit-learn is set up as in accuracy.py, and BoTorch has its default model.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np

XTASK = Path(__file__).resolve().parents[2] / "target/release/xtask"
ROWS, COLUMNS, NOISES = (5, 10, 20, 50, 100), (1, 3, 10, 50), (0, 0.1, 0.7)


def waves(x, rng, scales):
    frequencies = rng.normal(size=(x.shape[1], 200)) * scales * rng.uniform(2, 7) / np.sqrt(x.shape[1])
    return np.cos(x @ frequencies + rng.uniform(0, 2 * np.pi, 200)) @ rng.normal(size=200)


FUNCTIONS = {
    "smooth": lambda x, rng: waves(x[:, :5], rng, 1),
    "rough": lambda x, rng: waves(x[:, :8], rng, 1 / np.sqrt(rng.chisquare(2, 200) / 2)),
    "linear": lambda x, rng: x @ rng.normal(size=x.shape[1]),
    "kinked": lambda x, rng: np.abs(x[:, :3] - rng.uniform(0.2, 0.8, x[0, :3].shape)).sum(1),
    "step": lambda x, rng: (x[:, :2].mean(1) > rng.uniform(0.35, 0.65)) + x[:, -1],
    "peak": lambda x, rng: np.exp(-8 * ((x[:, :4] - rng.uniform(0.3, 0.7)) ** 2).mean(1) * rng.uniform(1, 3)),
}


def ours(train, test):
    with tempfile.TemporaryDirectory() as folder:
        for name, table in (("train", train), ("test", test)):
            header = ",".join(f"c{k}" for k in range(table.shape[1]))
            np.savetxt(f"{folder}/{name}.csv", table, "%.12g", ",", header=header, comments="")
        words = [XTASK, "fit", f"{folder}/train.csv", "--test", f"{folder}/test.csv", "--kernel", "matern52", "--json"]
        scores = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    return scores["coverage95"], scores["nlpd"], scores["rmse"]


def gaussian_scores(y, mean, std):
    z = (y - mean) / std
    return np.mean(np.abs(z) <= 1.96), np.mean(0.5 * z**2 + np.log(std * np.sqrt(2 * np.pi))), np.sqrt(np.mean((y - mean) ** 2))


def sklearn(train, test):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels as k

    x = train[:, :-1]
    kernel = k.ConstantKernel() * k.Matern([x.shape[1] ** 0.5] * x.shape[1], nu=2.5) + k.WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel, normalize_y=True).fit((x - x.mean(0)) / x.std(0), train[:, -1])
    return gaussian_scores(test[:, -1], *model.predict((test[:, :-1] - x.mean(0)) / x.std(0), return_std=True))


def botorch(train, test):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = SingleTaskGP(torch.tensor(train[:, :-1]), torch.tensor(train[:, -1:]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    with torch.no_grad():
        posterior = model.posterior(torch.tensor(test[:, :-1]), observation_noise=True)
        return gaussian_scores(test[:, -1], posterior.mean.numpy().ravel(), posterior.variance.sqrt().numpy().ravel())


def tables(rows, columns, noise, seed, draws):
    for (kind, function), draw in itertools.product(enumerate(FUNCTIONS.values()), range(draws)):
        rng = np.random.default_rng([seed, rows, columns, round(10 * noise), kind, draw])
        x = rng.uniform(size=(rows + 300, columns))
        y = function(x, rng)
        table = np.c_[x, y / y.std() + noise * rng.normal(size=len(y))]
        yield table[:rows], table[rows:]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", default=["ours"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=5)
    arguments = parser.parse_args()
    for library in arguments.libraries:
        cells = []
        for rows in ROWS:
            for columns, noise in itertools.product(COLUMNS, NOISES):
                scores = [globals()[library](*pair) for pair in tables(rows, columns, noise, arguments.seed, arguments.draws)]
                cells.append([np.mean(scores, 0)[0], np.median(scores, 0)[1], np.mean(scores, 0)[2]])
            print(library, f"{rows:3} rows:", *(f"{100 * cell[0]:4.1f}" for cell in cells[-len(COLUMNS) * len(NOISES) :]), flush=True)
        print(library, "over the cells: coverage %.3f, median NLPD %.3f, RMSE %.4f" % tuple(np.mean(cells, 0)))
