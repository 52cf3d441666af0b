//! Every public operation, over awkward sizes. Where a case has an operation count, criterion's
//! throughput is in floating-point operations, to be read against `matmul`'s.
#![allow(missing_docs, reason = "criterion's macros make undocumented items")]

use std::sync::LazyLock;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use gp_models::faer::Accum;
use gp_models::linalg::{
    Cg, Extreme, MatrixFunction, PivotedCholesky, Probes, Threads, TraceEstimator,
};
use gp_models::nn::Tape;
use gp_models::prelude::*;
use rayon::prelude::*;

fn rng(seed: usize) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed as u64)
}

fn normal(rows: usize, columns: usize) -> Mat<f64> {
    Probes::Normal.draw(rows, columns, &mut rng(rows))
}

fn regression(rows: usize, columns: usize) -> (Mat<f64>, Vec<f64>) {
    let x = normal(rows, columns);
    let y = (0..rows)
        .map(|i| (2.0 * x[(i, 0)]).sin() + x[(i, columns - 1)] + 0.1 * ((i * i) as f64).sin())
        .collect();
    (x, y)
}

/// `prepare` runs only if the case is asked for.
fn case<T, W: FnMut() -> T>(
    c: &mut Criterion,
    id: &str,
    operations: usize,
    prepare: impl Fn() -> W,
) {
    let (group, name) = id.split_once('/').unwrap();
    let mut work = None;
    let mut group = c.benchmark_group(group);
    if operations > 0 {
        group.throughput(Throughput::Elements(operations as u64));
    }
    group
        .sampling_mode(SamplingMode::Flat)
        .bench_function(name, |b| b.iter(work.get_or_insert_with(&prepare)));
}

fn step<K: Kernel + Clone>(
    model: Gp<K>,
    rows: usize,
    columns: usize,
) -> impl FnMut() -> f64 + use<K> {
    let (x, y) = regression(rows, columns);
    let mut loss = model.loss(x, y).unwrap();
    let free = loss.model().free_values();
    let mut gradient = loss.model().free_values();
    move || loss.evaluate(&free, &mut gradient).unwrap()
}

fn parsed(text: &str) -> Gp<AnyKernel> {
    Gp::new(text.parse().unwrap())
}

fn training_steps(c: &mut Criterion) {
    case(c, "matmul/1500", 2 * 1500usize.pow(3), || {
        let a = normal(1500, 1500);
        let mut out = normal(1500, 1500);
        move || Threads::all().multiply(out.as_mut(), Accum::Replace, a.as_ref(), a.as_ref(), 1.0)
    });
    let simple = [
        "rbf",
        "matern12",
        "matern32",
        "matern52",
        "rational_quadratic",
        "powered_exponential",
        "periodic",
        "linear",
        "polynomial",
    ];
    for text in simple.into_iter().chain([
        "white + constant",
        "spectral_mixture",
        "rbf + periodic * matern52",
        "matern52(lengthscale=0.01)",
        "rbf(lengthscale=0.12)",
    ]) {
        case(c, &format!("kernel-step/{text}"), 777usize.pow(3), || step(parsed(text), 777, 5));
    }
    for (rows, columns) in
        [(10, 1), (33, 3), (129, 8), (257, 8), (512, 8), (777, 1), (777, 400), (1333, 8), (3001, 8)]
    {
        case(c, &format!("step/{rows}x{columns}"), rows * rows * (rows + 4 * columns), || {
            step(Gp::default(), rows, columns)
        });
    }
    case(c, "objective/leave-one-out", 2 * 777usize.pow(3), || {
        step(Gp::default().with_objective(Objective::LeaveOneOut), 777, 5)
    });
    case(c, "solver/lanczos", 0, || step(Gp::default().with_solver(Solver::lanczos()), 777, 5));
    case(c, "solver/iterative", 0, || {
        step(Gp::default().with_solver(Solver::iterative()), 3001, 5)
    });
    case(c, "solver/iterative-20011", 0, || step(Gp::default(), 20_011, 5));
    case(c, "solver/sparse", 4 * 3001 * 512 * 512, || {
        step(Gp::default().with_solver(sparse(512)), 3001, 5)
    });

    // Eight steps in the caller's own parallel loop, and from eight threads at once.
    let steps = || (0..8).map(|_| step(Gp::default(), 777, 5)).collect::<Vec<_>>();
    case(c, "nested/rayon", 8 * 777usize.pow(3), || {
        let mut steps = steps();
        move || steps.par_iter_mut().map(|step| step()).sum::<f64>()
    });
    case(c, "nested/threads", 8 * 777usize.pow(3), || {
        let mut steps = steps();
        move || {
            std::thread::scope(|scope| steps.iter_mut().for_each(|step| drop(scope.spawn(step))))
        }
    });
}

/// The peers are timed with a fixed number of inducing points.
fn sparse(inducing: usize) -> Solver {
    Solver::Sparse(Sparse { inducing, learn: false })
}

fn likelihoods(c: &mut Criterion) {
    use gp_models::likelihood::AnyLikelihood as Any;
    let (x, y) = regression(1000, 5);
    let y: Vec<f64> = y.iter().map(|y| f64::from(*y > 0.0)).collect();
    for likelihood in [
        Any::Bernoulli(Bernoulli),
        Any::Poisson(Poisson),
        Any::StudentT(StudentT::default()),
        Any::Softmax(Softmax::new(3)),
    ] {
        let name = gp_models::likelihood::Likelihood::name(&likelihood);
        let latents = 1 + 2 * usize::from(matches!(likelihood, Any::Softmax(_)));
        case(c, &format!("variational/{name}"), (3 + 3 * latents) * 1000 * 256 * 256, || {
            let mut trainer = Gp::default()
                .with_solver(sparse(256))
                .with_likelihood(likelihood.clone())
                .trainer(&x, &y, 10_000, 1_000_000)
                .unwrap();
            let x = &x;
            let y = &y;
            move || trainer.step(x, y).unwrap()
        });
        let fit = LazyLock::new(|| {
            Gp::default()
                .with_solver(sparse(256))
                .with_likelihood(likelihood.clone())
                .condition(&x, &y)
                .unwrap()
        });
        case(c, &format!("variational-nlpd/{name}"), 0, || {
            || fit.predict(&x).unwrap().nlpd(&y).unwrap()
        });
        case(c, &format!("variational-summary/{name}"), 0, || {
            || {
                let prediction = fit.predict(&x).unwrap();
                prediction
                    .probabilities()
                    .map(drop)
                    .or_else(|_| prediction.interval(0.95).map(drop))
                    .unwrap()
            }
        });
    }
}

fn posteriors(c: &mut Criterion) {
    for rows in [10, 101, 501] {
        case(c, &format!("fit/{rows}"), 0, || {
            let (x, y) = regression(rows, 5);
            move || Gp::default().fit(&x, &y).unwrap()
        });
    }
    const M: usize = 1001;
    for n in [33, 1333] {
        let (x, y) = regression(n, 5);
        let queries = normal(5, M);
        let posterior = LazyLock::new(|| Gp::default().condition(&x, &y).unwrap());
        let queries = queries.transpose();
        let text = LazyLock::new(|| serde_json::to_string(&*posterior).unwrap());
        let mut run =
            |name: &str, operations: usize, work: &dyn Fn(&Posterior<Matern52>) -> usize| {
                case(c, &format!("{name}/{n}"), operations, || || work(&posterior))
            };
        run("condition", n * n * n / 3, &|_| {
            Gp::default().condition(&x, &y).unwrap().data().0.nrows()
        });
        run("predict-row-major", n * n * M, &|fit| fit.predict(queries).unwrap().mean.len());
        run("predict-one", n * n, &|fit| fit.predict(queries.subrows(0, 1)).unwrap().mean.len());
        run("predict-mean", 50 * n * M, &|fit| fit.predict_mean(queries).unwrap().len());
        run("gradients", 2 * n * n * M, &|fit| fit.input_gradients(queries).unwrap().mean.nrows());
        run("covariance", n * M * (n + M), &|fit| fit.covariance(queries).unwrap().nrows());
        run("sample", n * M * (n + M) + M * M * M / 3, &|fit| {
            fit.sample(queries, 10, &mut rng(0)).unwrap().nrows()
        });
        run("leave-one-out", n * n * n / 3, &|fit| fit.leave_one_out().unwrap().mean.len());
        run("copy-and-append-20", 20 * 3 * n * n, &|fit| {
            let mut fit = fit.clone();
            (0..20).map(|i| fit.append(queries.subrows(i, 1), [0.0]).unwrap()).count()
        });
        run("save", 0, &|fit| serde_json::to_string(fit).unwrap().len());
        let load = || serde_json::from_str::<Posterior<Matern52>>(&text).unwrap();
        let first = queries.subrows(0, 1);
        run("load-mean", 0, &|_| load().predict_mean(first).unwrap().len());
        run("load-variance", n * n * n / 3, &|_| load().predict(first).unwrap().mean.len());
    }
}

/// Each solver's posterior, on either side of the size at which the automatic choice changes.
fn large_posteriors(c: &mut Criterion) {
    let queries = normal(1001, 5);
    for (name, solver, n) in [
        ("9973", Solver::Cholesky, 9973),
        ("iterative", Solver::Auto, 10_007),
        ("sparse", sparse(512), 100_003),
    ] {
        let (x, y) = regression(n, 5);
        let model = Gp::default().with_solver(solver);
        let fit = LazyLock::new(|| model.condition(&x, &y).unwrap());
        case(c, &format!("condition/{name}"), 0, || || model.condition(&x, &y).unwrap());
        case(c, &format!("predict-row-major/{name}"), 0, || || fit.predict(&queries).unwrap());
        case(c, &format!("predict-one/{name}"), 0, || {
            || fit.predict(queries.subrows(0, 1)).unwrap()
        });
    }
}

fn single_crates(c: &mut Criterion) {
    let x = normal(1333, 5);
    let probes = normal(1333, 16);
    let mut matrix = Matern52::ard().with_lengthscale(5f64.sqrt()).gram(x.as_ref()).unwrap();
    (0..1333).for_each(|i| matrix[(i, i)] += 0.1);
    let matrix = &matrix;
    let one = x.subcols(0, 1);
    case(c, "toolbox/cg", 0, || || Cg::default().solve(matrix, one).unwrap());
    case(c, "toolbox/eigenpairs", 0, || {
        || Extreme::default().largest(matrix, 10, &mut rng(0)).unwrap()
    });
    case(c, "toolbox/square-root", 0, || {
        || MatrixFunction::default().sqrt(matrix, probes.as_ref()).unwrap()
    });
    case(c, "toolbox/trace", 64 * 1333 * 1333, || {
        || TraceEstimator::XTrace.trace(matrix, probes.as_ref()).unwrap()
    });
    case(c, "toolbox/pivoted-cholesky", 1333 * 200 * 200, || {
        || PivotedCholesky::greedy(matrix, 200, 0.0).unwrap()
    });
    for rows in [11, 10_007] {
        case(c, &format!("network/{rows}"), 6 * rows * 64 * 73, || {
            let network = Mlp::new(&[5, 64, 64, 4], Activation::Gelu, &mut rng(0)).unwrap();
            let x = normal(rows, 5);
            let ones = Mat::ones(rows, 4);
            let mut tape = Tape::default();
            let mut gradient = network.parameters().to_vec();
            move || {
                network.forward(x.as_ref(), &mut tape).unwrap();
                network.backward(x.as_ref(), &mut tape, ones.as_ref(), &mut gradient, None).unwrap()
            }
        });
    }
}

criterion_group! {
    name = survey;
    config = Criterion::default().sample_size(10).nresamples(1001).warm_up_time(Duration::from_millis(30)).measurement_time(Duration::from_millis(150));
    targets = training_steps, likelihoods, posteriors, large_posteriors, single_crates
}
criterion_main!(survey);
