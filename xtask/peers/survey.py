"""Time cases of benches/survey.rs in each peer that has them. Prints {case: {peer: seconds}} as JSON.

    ./python survey.py CASE...

Compilation is left out. A posterior is conditioned, and its caches are warm, before it is timed.
"""

import functools
import json
import pickle
import sys
import warnings

import gpytorch
import numpy as np
import pandas
import scipy.sparse.linalg
import torch
from gpytorch import settings
from sklearn.gaussian_process import GaussianProcessRegressor, kernels as sk

import gpytorch_models
from timing import compiled, jax64, median_seconds

jax = jax64()
jnp = jax.numpy

# These make arrays as they load, so float64 must be switched on first.
import gpjax as gpx
import gpjax_models

NOISE, QUERIES = 0.1, 1001


def regression(rows, columns=5):
    x = np.random.default_rng(rows).normal(size=(rows, columns))
    return x, np.sin(2 * x[:, 0]) + x[:, -1] + 0.1 * np.sin(np.arange(rows) ** 2)


def kernels(name, columns=5):
    """The kernel in scikit-learn, GPyTorch and GPJax; None where a peer lacks it."""
    gt, gj, ard = gpytorch.kernels, gpx.kernels, {"ard_num_dims": columns}
    name, _, length = name.removesuffix(")").partition("(lengthscale=")
    length = np.full(columns, float(length or columns**0.5))

    def scaled(kernel):
        if kernel.has_lengthscale:
            kernel.lengthscale = torch.as_tensor(length)
        return gt.ScaleKernel(kernel)

    def matern(nu, in_jax):
        return 1.0 * sk.Matern(length, nu=nu), scaled(gt.MaternKernel(nu, **ard)), in_jax(lengthscale=jnp.array(length))

    def composite():
        parts = zip(*(kernels(part)[1:] for part in ("rbf", "periodic", "matern52")))
        return None, *(rbf + periodic * matern for rbf, periodic, matern in parts)

    each = {"lengthscale": jnp.array(length)}
    return {
        "rbf": lambda: (1.0 * sk.RBF(length), scaled(gt.RBFKernel(**ard)), gj.RBF(**each)),
        "matern12": lambda: matern(0.5, gj.Matern12),
        "matern32": lambda: matern(1.5, gj.Matern32),
        "matern52": lambda: matern(2.5, gj.Matern52),
        "rational_quadratic": lambda: (1.0 * sk.RationalQuadratic(), scaled(gt.RQKernel(**ard)), gj.RationalQuadratic(**each)),
        "powered_exponential": lambda: (None, None, gj.PoweredExponential(**each)),
        "periodic": lambda: (None, scaled(gt.PeriodicKernel(**ard)), gj.Periodic(**each)),
        "linear": lambda: (1.0 * sk.DotProduct(), gt.LinearKernel(**ard), gj.Linear()),
        "polynomial": lambda: (1.0 * sk.DotProduct() ** 2, scaled(gt.PolynomialKernel(2)), gj.Polynomial()),
        "white + constant": lambda: (sk.WhiteKernel() + sk.ConstantKernel(), None, None),
        "spectral_mixture": lambda: (None, gt.SpectralMixtureKernel(4, **ard), None),
        "rbf + periodic * matern52": composite,
    }[name]()


def in_sklearn(kernel, x, y, **options):
    return GaussianProcessRegressor(kernel + sk.WhiteKernel(NOISE), **{"optimizer": None, **options}).fit(x, y)


def in_gpytorch(kernel, x, y):
    model = gpytorch_models.Exact(x, y, noise=NOISE)
    model.kernel = kernel
    return model


def in_gpjax(kernel, x, y):
    return gpjax_models.model(kernel, NOISE**0.5), gpx.Dataset(jnp.array(x), jnp.array(y)[:, None])


def exact_step(name, rows, columns):
    (x, y), (first, second, third) = regression(rows, columns), kernels(name, columns)
    # scikit-learn and GPJax hold a matrix for each column.
    fits = rows * rows * columns < 1e8
    if first is not None and fits:
        model = in_sklearn(first, x, y)
        yield "sklearn", lambda: model.log_marginal_likelihood(model.kernel_.theta, eval_gradient=True)
    if second is not None:
        yield "gpytorch", in_gpytorch(second, x, y).exact_step
    if third is not None and fits:
        yield "gpjax", compiled(jax.value_and_grad(gpjax_models.loss), *in_gpjax(third, x, y))


def leave_one_out_step():
    (x, y), (_, second, third) = regression(777), kernels("matern52")
    model = in_gpytorch(second, x, y)
    objective = gpytorch.mlls.LeaveOneOutPseudoLikelihood(model.likelihood, model)
    yield "gpytorch", lambda: objective(model(model.x), model.y).backward()
    yield "gpjax", compiled(jax.value_and_grad(gpx.objectives.conjugate_loocv), *in_gpjax(third, x, y))


def solver_step(name):
    model = in_gpytorch(kernels("matern52")[1], *regression(777 if name == "lanczos" else 3001))

    def iterative(rank, probes):
        with settings.max_cholesky_size(0), settings.max_preconditioner_size(rank), settings.cg_tolerance(0.01):
            with settings.num_trace_samples(probes), settings.max_lanczos_quadrature_iterations(100):
                return model.step()

    if name == "sparse":
        yield "gpytorch", gpytorch_models.collapsed_step(model, regression(512)[0])
    else:
        yield "gpytorch", functools.partial(iterative, *((0, 64) if name == "lanczos" else (128, 23)))


def variational(name):
    """GPJax's bound, and the arguments of it. Ours also takes a natural-gradient step."""
    x, y = regression(1000)
    likelihood = {"bernoulli": gpx.likelihoods.Bernoulli, "poisson": gpx.likelihoods.Poisson, "student-t": gpx.likelihoods.StudentT}
    model = gpx.gps.Prior(mean_function=gpx.mean_functions.Zero(), kernel=kernels("matern52")[2]) * likelihood[name]()
    family = gpx.variational_families.WhitenedVariationalGaussian(model, jnp.array(x[:256]))
    return family, gpx.Dataset(jnp.array(x), jnp.array(y > 0, dtype=float)[:, None])


def variational_step(name):
    if name != "softmax":
        yield "gpjax", compiled(jax.value_and_grad(gpx.objectives.elbo), *variational(name))
    x, y = regression(1000)
    model, of = in_gpytorch(kernels("matern52")[1], x, (y > 0).astype(float)), gpytorch.likelihoods
    if name != "poisson":
        softmax = functools.partial(of.SoftmaxLikelihood, num_classes=3, mixing_weights=False)
        model.likelihood = {"bernoulli": of.BernoulliLikelihood, "student-t": of.StudentTLikelihood, "softmax": softmax}[name]()
        yield "gpytorch", gpytorch_models.variational_step(model, x[:256], latents=3 if name == "softmax" else None)


def variational_prediction(operation, name):
    """No peer gives intervals, and GPyTorch's softmax averages only ten draws."""
    if name == "bernoulli":
        family, data = variational(name)
        yield "gpjax", compiled(lambda family, x: family.model.likelihood(family.predict(x)).probs, family, data.X)
    if name in ("bernoulli", "student-t") and operation == "variational-nlpd":
        x, y = regression(1000)
        exact = in_gpytorch(kernels("matern52")[1], x, (y > 0).astype(float))
        model = gpytorch_models.variational(exact, x[:256]).eval()
        likelihood = getattr(gpytorch.likelihoods, "BernoulliLikelihood" if name == "bernoulli" else "StudentTLikelihood")()
        yield "gpytorch", torch.no_grad()(lambda: likelihood.log_marginal(exact.y, model(exact.x)).mean())


def whole_fit(rows):
    """One start, where ours tries twelve."""
    kernel, data = kernels("matern52")[0], regression(rows)
    yield "sklearn", lambda: in_sklearn(kernel, *data, optimizer="fmin_l_bfgs_b", normalize_y=True)


def posterior(operation, rows):
    (x, y), (first, second, third) = regression(rows), kernels("matern52")
    at = regression(1 if operation == "predict-one" else QUERIES)[0]
    fit = in_sklearn(first, x, y)
    saved = pickle.dumps(fit)
    work = {
        "condition": lambda: in_sklearn(first, x, y),
        "predict-row-major": lambda: fit.predict(at, return_std=True),
        "predict-one": lambda: fit.predict(at, return_std=True),
        "predict-mean": lambda: fit.predict(at),
        "covariance": lambda: fit.predict(at, return_cov=True),
        "sample": lambda: fit.sample_y(at, 10),
        "save": lambda: pickle.dumps(fit),
        "load-mean": lambda: pickle.loads(saved).predict(at[:1]),
        "load-variance": lambda: pickle.loads(saved).predict(at[:1], return_std=True),
    }
    if operation in work:
        yield "sklearn", work[operation]
    if rows > 5000:
        return

    def moments(conditioned, at):
        latent = conditioned(at, covariance="diagonal")
        return latent.mean, latent.variance

    model, data = in_gpjax(third, x, y)
    work = {
        "predict-row-major": moments,
        "predict-one": moments,
        "predict-mean": lambda *given: moments(*given)[0],
        "gradients": lambda conditioned, at: jax.jacrev(lambda at: [part.sum() for part in moments(conditioned, at)])(at),
        "covariance": lambda conditioned, at: conditioned(at).covariance(),
        "sample": lambda conditioned, at: conditioned(at).sample(jax.random.key(0), (10,)),
    }
    if operation in work:
        yield "gpjax", compiled(work[operation], model.condition(data), at)
    elif operation == "condition":
        yield "gpjax", compiled(lambda model, data: model.condition(data), model, data)
    elif operation == "leave-one-out":
        yield "gpjax", compiled(gpx.objectives.conjugate_loocv, model, data)
    elif operation == "copy-and-append-20":
        start = in_gpytorch(second, x, y)
        start.moments(at[:1])

        def grow(model=start):
            with torch.no_grad(), settings.max_cholesky_size(np.inf):
                for row in torch.as_tensor(at[:20]):
                    model = model.get_fantasy_model(row[None], torch.zeros(1))

        yield "gpytorch", grow


def toolbox(name):
    x = regression(1333)[0]
    matrix = kernels("matern52")[0](x) + NOISE * np.eye(len(x))
    if name == "cg":
        yield "scipy", lambda: scipy.sparse.linalg.cg(matrix, x[:, 0], rtol=1e-8)
    elif name == "eigenpairs":
        yield "scipy", lambda: scipy.sparse.linalg.eigsh(matrix, 10, which="LA", tol=1e-10)
    elif name == "pivoted-cholesky":
        yield "gpytorch", lambda: gpytorch.pivoted_cholesky(torch.as_tensor(matrix), 200, error_tol=0.0)


def network(rows):
    widths, x = (5, 64, 64, 4), torch.as_tensor(regression(rows)[0])
    first, second, last = map(torch.nn.Linear, widths, widths[1:])
    layers = torch.nn.Sequential(first, torch.nn.GELU("tanh"), second, torch.nn.GELU("tanh"), last)
    yield "pytorch", lambda: layers(x).sum().backward()


def peers(case):
    """Each peer's name, with the work to time."""
    match case.split("/", 1):
        case "kernel-step", name:
            return exact_step(name, 777, 5)
        case "step", shape:
            return exact_step("matern52", *map(int, shape.split("x")))
        case "objective", _:
            return leave_one_out_step()
        case "solver", "lanczos" | "iterative" | "sparse" as name:
            return solver_step(name)
        case "variational", name:
            return variational_step(name)
        case "variational-nlpd" | "variational-summary" as operation, name:
            return variational_prediction(operation, name)
        case "fit", rows:
            return whole_fit(int(rows))
        case "toolbox", name:
            return toolbox(name)
        case "network", rows:
            return network(int(rows))
        case "read", path:
            return [("pandas", lambda: pandas.read_csv(path))]
        case operation, rows if rows.isdigit() and operation != "matmul":
            return posterior(operation, int(rows))
    return []


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({case: {peer: median_seconds(work, 0.3) for peer, work in peers(case)} for case in sys.argv[1:]}))
