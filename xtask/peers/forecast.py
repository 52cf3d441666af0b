"""The automatic model's forecasts, beside exponential smoothing that is told the period and chosen by AICc.

    ./python forecast.py

Build xtask in release mode first. The real series are from statsmodels' data sets. The last 15% of each
series is held out, up to 24 steps.
"""

import importlib
import itertools
import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

XTASK = Path(__file__).resolve().parents[2] / "target/release/xtask"


def real():
    """Each series, with its period."""

    def load(name):
        return importlib.import_module(f"statsmodels.datasets.{name}").load_pandas().data

    yield load("co2")["co2"].resample("MS").mean().interpolate(), 12
    yield load("elnino").drop(columns="YEAR").to_numpy().ravel(), 12
    yield load("elec_equip").iloc[:, 0], 12
    yield load("sunspots")["SUNACTIVITY"], 11
    yield load("nile")["volume"], 1
    for column in ("realgdp", "realinv", "cpi", "m1", "unemp"):
        yield load("macrodata")[column], 4
    for column in ("Dp", "R"):
        yield load("interest_inflation")[column], 4


def generated():
    trends = (
        lambda n, rng: np.zeros(n),
        lambda n, rng: rng.uniform(-0.1, 0.1) * np.arange(n),
        lambda n, rng: 0.5 * rng.normal(size=n).cumsum(),
        lambda n, rng: 0.02 * rng.normal(size=n).cumsum().cumsum(),
    )
    for seed, (trend, period, rows) in enumerate(itertools.product(trends, (4, 7, 12), (90, 240))):
        rng = np.random.default_rng(seed)
        season = np.resize(rng.uniform(1, 4) * rng.normal(size=period), rows)
        yield 100 + trend(rows, rng) + season + rng.normal(size=rows), period


def ours(train, test):
    table = pd.DataFrame({"step": range(len(train) + len(test)), "value": np.r_[train, test]})
    with tempfile.TemporaryDirectory() as folder:
        table[: len(train)].to_csv(f"{folder}/train.csv", index=False)
        table[len(train) :].to_csv(f"{folder}/test.csv", index=False)
        words = [XTASK, "fit", f"{folder}/train.csv", "--test", f"{folder}/test.csv", "--json"]
        scores = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    return scores["rmse"], scores["coverage95"]


def smoothing(train, test, period):
    kinds = ["add", "mul"] if (train > 0).all() else ["add"]
    trends = [(None, False), ("add", False), ("add", True)]
    seasons = [None, *kinds] if period > 1 else [None]
    models = (
        ETSModel(pd.Series(train), error, trend, damped, season, period)
        for error, (trend, damped), season in itertools.product(kinds, trends, seasons)
    )
    best = min((model.fit(disp=False) for model in models), key=lambda fit: fit.aicc)
    np.random.seed(0)
    forecast = best.get_prediction(len(train), len(train) + len(test) - 1).summary_frame()
    mean, low, high = (forecast[name].to_numpy() for name in ("mean", "pi_lower", "pi_upper"))
    return np.sqrt(np.mean((test - mean) ** 2)), np.mean((low <= test) & (test <= high))


def scores(series, period):
    series = np.asarray(series, float)
    train, test = np.split(series, [-min(24, round(0.15 * len(series)))])
    return *ours(train, test), *smoothing(train, test, period)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for group in (real, generated):
        rmse, coverage, peer_rmse, peer_coverage = np.array([scores(*case) for case in group()]).T
        ratios = rmse / peer_rmse
        print(
            f"{len(ratios)} {group.__name__} series: RMSE ratio {np.exp(np.log(ratios).mean()):.2f}",
            f"({ratios.min():.2f} to {ratios.max():.2f}, and below 1 on {(ratios < 1).sum()}),",
            f"coverage {coverage.mean():.3f} against {peer_coverage.mean():.3f}",
        )
