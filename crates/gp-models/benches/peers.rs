//! The cases that `peers/timing.py` times in other libraries, on the same work.
#![allow(missing_docs, reason = "criterion's macros make undocumented items")]

#[allow(dead_code, reason = "its `main` is not run here")]
#[path = "../examples/bayesian_optimisation.rs"]
mod optimisation;
#[path = "../tests/models/sawtooth.rs"]
mod sawtooth;

use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, criterion_group};
use gp_models::kernels::VectorWidth;
use gp_models::linalg::{Probes, Steps};
use gp_models::prelude::*;

const COLUMNS: usize = 8;

fn normal(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    Probes::Normal.draw(rows, columns, &mut Xoshiro256PlusPlus::seed_from_u64(seed))
}

fn regression(n: usize) -> (Mat<f64>, Mat<f64>) {
    let x = normal(n, COLUMNS, 0);
    let noise = normal(n, 1, 2);
    let y =
        Mat::from_fn(n, 1, |i, _| (x[(i, 0)] * x[(i, 1)]).sin() + x[(i, 2)] + 0.1 * noise[(i, 0)]);
    (x, y)
}

/// Eight tables of Hartmann's function at random points.
fn hartmann_tables(n: usize) -> Vec<(Mat<f64>, Vec<f64>)> {
    let table = |seed| {
        let x = optimisation::scatter(n, 6, &mut Xoshiro256PlusPlus::seed_from_u64(seed));
        let y = x
            .row_iter()
            .map(|row| optimisation::hartmann(&row.iter().copied().collect::<Vec<_>>()))
            .collect();
        (x, y)
    };
    (0..8).map(table).collect()
}

fn model() -> Gp<Matern52> {
    let kernel = Matern52::ard().with_lengthscales([2.0; COLUMNS]).with_variance(1.0);
    Gp::new(kernel).with_mean(Mean::zero()).with_noise(0.1).with_solver(Solver::Cholesky)
}

/// Sorted times that are one apart on average.
fn times(n: usize, seed: u64) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut times: Vec<f64> = (0..n).map(|_| rng.random_range(0.0..n as f64)).collect();
    times.sort_by(f64::total_cmp);
    times
}

/// The model and the data of `peers/series.py`.
fn series(n: usize) -> (Gp<impl Kernel + Clone>, Vec<f64>, Vec<f64>) {
    let t = times(n, 0);
    let noise = normal(n, 1, 2);
    let y = (0..n).map(|i| (t[i] / 40.0).sin() + 0.1 * noise[(i, 0)]).collect();
    let kernel = Matern32::ard().with_lengthscale(30.0).with_variance(1.0)
        + Matern12::ard().with_lengthscale(500.0).with_variance(0.2);
    (Gp::new(kernel).with_mean(Mean::zero()).with_noise(0.1), t, y)
}

/// Times `name/size` for each size. `prepare` runs only for the cases that are asked for.
fn case<T, W: FnMut() -> T>(
    c: &mut Criterion,
    name: &str,
    sizes: &[usize],
    prepare: impl Fn(usize) -> W,
) {
    let mut group = c.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    for &n in sizes {
        let mut work = None;
        group.bench_function(BenchmarkId::from_parameter(n), |b| {
            b.iter(work.get_or_insert_with(|| prepare(n)))
        });
    }
}

/// One evaluation of the loss and its gradient, with buffers kept as in training.
fn training_step<K: Kernel + Clone>(
    model: Gp<K>,
    (x, y): (Mat<f64>, Mat<f64>),
) -> impl FnMut() -> f64 {
    let mut loss = model.loss(x, y).unwrap();
    let free = loss.model().free_values();
    let mut gradient = free.clone();
    move || loss.evaluate(black_box(&free), &mut gradient).unwrap()
}

fn benchmarks(c: &mut Criterion) {
    case(c, "deep-kernel", &[500], |_| {
        let model = sawtooth::model("initial");
        let (x, y) = sawtooth::data();
        move || model.fit_with(&x, &y, sawtooth::optimiser().steps(800)).unwrap()
    });
    case(c, "exact-step", &[100, 500, 2000, 6000], |n| training_step(model(), regression(n)));
    case(c, "one-off-step", &[500, 2000], |n| {
        let model = model();
        let (x, y) = regression(n);
        move || model.log_marginal_likelihood(&x, &y).unwrap()
    });
    for (name, points) in [("predict-one", 1), ("predict-many", 10_000)] {
        case(c, name, &[2000], |n| {
            let (x, y) = regression(n);
            let posterior = model().condition(x, y).unwrap();
            let queries = normal(points, COLUMNS, 1);
            move || posterior.predict(&queries).unwrap()
        });
    }
    case(c, "logpdf", &[30, 500], |n| {
        let x = Mat::from_fn(n, 1, |i, _| i as f64 / (n - 1) as f64);
        let y = normal(n, 1, 1);
        let model =
            Gp::new(Rbf::isotropic().with_lengthscale(1.0).with_variance(Param::fixed(1.0)))
                .with_mean(Mean::zero())
                .with_noise((-1f64).exp())
                .with_solver(Solver::Lanczos { probes: 500, steps: Steps::Fixed(6) });
        // Everything is counted: drawing the probes, and allocating.
        move || model.log_marginal_likelihood(&x, &y).unwrap()
    });
    case(c, "deep-step", &[256], |n| {
        let (x, y) = regression(n);
        let recipe = DeepRecipe::default();
        let model = Gp::new(Deep::new(recipe.network(10_000, COLUMNS).unwrap(), Matern52::ard()));
        let mut loss = model.loss(x, y).unwrap();
        let mut adamw = Adam::new(1e-6).with_weight_decay(0.3);
        let mut free = loss.model().free_values();
        let mut step = 0;
        let mut direction = free.clone();
        move || {
            loss.evaluate(&free, &mut direction).unwrap();
            adamw.update(step, &free, &mut direction);
            free.iter_mut().zip(&direction).for_each(|(value, change)| *value -= change);
            step += 1;
        }
    });
    let sparse = || {
        model()
            .with_jitter(1e-6)
            .with_solver(Solver::Sparse(Sparse { inducing: 512, learn: true }))
            .with_inducing_points(normal(512, COLUMNS, 3))
    };
    case(c, "collapsed-step", &[20_000], |n| training_step(sparse(), regression(n)));
    case(c, "variational-step", &[1024], |n| {
        let (x, y) = regression(n);
        let mut trainer = sparse().on_batches().trainer(&x, &y, 100_000, 1_000_000).unwrap();
        move || trainer.step(&x, &y).unwrap()
    });
    case(c, "small-fit", &[50], |n| {
        let mut tables = hartmann_tables(n).into_iter().cycle();
        let queries = optimisation::scatter(500, 6, &mut Xoshiro256PlusPlus::seed_from_u64(99));
        move || {
            let (x, y) = tables.next().unwrap();
            Gp::default().fit(x, y).unwrap().predict(&queries).unwrap()
        }
    });
    case(c, "suggest", &[50], |n| {
        let earlier = |(x, y): (Mat<f64>, Vec<f64>)| {
            (Gp::default().fit(x.subrows(0, n - 1), &y[..n - 1]).unwrap(), x, y)
        };
        let loops: Vec<_> = hartmann_tables(n).into_iter().map(earlier).collect();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(99);
        let mut turns = (0..loops.len()).cycle();
        move || {
            let (fit, x, y) = &loops[turns.next().unwrap()];
            optimisation::by_expected_improvement(&fit.refit(x, y).unwrap(), &mut rng).unwrap()
        }
    });
    case(c, "series-value", &[1_000_000], |n| {
        let (model, t, y) = series(n);
        let mut loss = model.loss(t, y).unwrap();
        let free = loss.model().free_values();
        move || loss.value(&free).unwrap()
    });
    case(c, "series-step", &[1_000_000], |n| {
        let (model, t, y) = series(n);
        let mut loss = model.loss(t, y).unwrap();
        let free = loss.model().free_values();
        let mut gradient = free.clone();
        move || loss.evaluate(&free, &mut gradient).unwrap()
    });
    case(c, "series-mean", &[1_000_000], |n| {
        let (model, t, y) = series(n);
        let queries = times(n, 1);
        move || model.condition(&t, &y).unwrap().predict_mean(&queries).unwrap()
    });
    case(c, "kernel-matmul", &[20_000], |n| {
        let model = model();
        let x = regression(n).0;
        let v = normal(n, 16, 1);
        move || model.kernel().gram_product(x.as_ref(), v.as_ref()).unwrap()
    });
}

criterion_group! {
    name = peers;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = benchmarks
}
fn main() {
    // GP_LANES=4 holds the tile loops to AVX2.
    let width = std::env::var("GP_LANES").map_or(VectorWidth::default(), |lanes| {
        let wanted = |width: &VectorWidth| width.lanes().to_string() == lanes;
        VectorWidth::available().into_iter().find(wanted).expect("this machine has no such width")
    });
    width.install(peers);
}
