//! Minimises Branin's and Hartmann's functions in 50 evaluations, by log expected improvement and by
//! Thompson sampling, and prints the median regret over some seeds.
//!
//! `cargo run --release --example bayesian_optimisation [SEEDS]`

use std::error::Error;
use std::f64::consts::{PI, SQRT_2, TAU};

use gp_models::faer::MatMut;
use gp_models::optim::Minimiser;
use gp_models::prelude::*;
use gp_models::rayon::prelude::*;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;
type Rng = Xoshiro256PlusPlus;

const EVALUATIONS: usize = 50;
const FIRST_POINTS: usize = 10;

/// The next point is refined from the best few of many random ones.
const CANDIDATES: usize = 512;
const STARTS: usize = 10;

/// Stands in for a costly experiment on the unit cube.
struct Problem {
    name: &'static str,
    columns: usize,
    function: fn(&[f64]) -> f64,
    least: f64,
}

fn branin(x: &[f64]) -> f64 {
    let a = 15.0 * x[0] - 5.0;
    let b = 15.0 * x[1];
    (b - 5.1 * a * a / (4.0 * PI * PI) + 5.0 * a / PI - 6.0).powi(2)
        + 10.0 * (1.0 - 0.125 / PI) * a.cos()
        + 10.0
}

pub(crate) fn hartmann(x: &[f64]) -> f64 {
    // Each well's depth, its steepness along each column, and its centre in ten-thousandths.
    const WELLS: [(f64, [f64; 6], [u16; 6]); 4] = [
        (1.0, [10.0, 3.0, 17.0, 3.5, 1.7, 8.0], [1312, 1696, 5569, 124, 8283, 5886]),
        (1.2, [0.05, 10.0, 17.0, 0.1, 8.0, 14.0], [2329, 4135, 8307, 3736, 1004, 9991]),
        (3.0, [3.0, 3.5, 1.7, 10.0, 17.0, 8.0], [2348, 1451, 3522, 2883, 3047, 6650]),
        (3.2, [17.0, 8.0, 0.05, 10.0, 0.1, 14.0], [4047, 8828, 8732, 5743, 1091, 381]),
    ];
    let well = |(depth, steepness, centre): (f64, [f64; 6], [u16; 6])| {
        let squares = (0..6).map(|k| steepness[k] * (x[k] - 1e-4 * f64::from(centre[k])).powi(2));
        -depth * (-squares.sum::<f64>()).exp()
    };
    WELLS.into_iter().map(well).sum()
}

pub(crate) fn scatter(count: usize, columns: usize, rng: &mut Rng) -> Mat<f64> {
    Mat::from_fn(count, columns, |_, _| rng.random())
}

/// The losses at some points, and their gradients, with a row for each point.
type Losses = Result<(Vec<f64>, Mat<f64>), GpError>;

fn ascending(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    order
}

/// The point of the unit cube at which a loss is least, given its values at some `candidates`.
///
/// The starts descend together, on the sum of their losses, since one call for ten points costs little
/// more than a call for one. The best of them then goes on alone.
fn search(
    candidates: Mat<f64>,
    values: &[f64],
    losses: impl Fn(MatRef<'_, f64>) -> Losses,
) -> Outcome<Vec<f64>> {
    let columns = candidates.ncols();
    let descend = |points: &mut [f64], max_steps| {
        let lbfgs = Lbfgs {
            max_steps,
            gradient_tolerance: 1e-3,
            value_tolerance: 1e-3,
            ..Lbfgs::default()
        };
        lbfgs.within(vec![(0.0, 1.0); points.len()]).minimise(points, |points, gradient| {
            let (values, slopes) = losses(as_rows(points, columns))?;
            MatMut::from_row_major_slice_mut(gradient, values.len(), columns).copy_from(slopes);
            Ok::<_, GpError>(values.iter().sum())
        })
    };
    let starts = ascending(values).into_iter().take(STARTS);
    let mut points: Vec<f64> = starts.flat_map(|row| candidates.row(row).iter().copied()).collect();
    descend(&mut points, 12)?;
    let best = ascending(&losses(as_rows(&points, columns))?.0)[0];
    let mut point = points[best * columns..][..columns].to_vec();
    descend(&mut point, 20)?;
    Ok(point)
}

fn as_rows(values: &[f64], columns: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, values.len() / columns, columns)
}

/// Draws one function that the data allows, and goes where it is least.
fn by_thompson_sampling(fit: &Posterior<Matern52>, rng: &mut Rng) -> Outcome<Vec<f64>> {
    let function = fit.sample_functions(1, rng)?.remove(0);
    let candidates = scatter(CANDIDATES, fit.data().0.ncols(), rng);
    let values = function.values(&candidates)?;
    search(candidates, &values, |points| {
        Ok((function.values(points)?, function.gradients(points)?))
    })
}

/// The logarithm of how far a normal is expected to fall below `best` (Ament et al., 2023), with its
/// derivatives by the mean and by the variance.
fn log_expected_improvement(best: f64, mean: f64, variance: f64) -> [f64; 3] {
    let std = variance.max(1e-300).sqrt();
    let z = (best - mean) / std;
    // The improvement is std · h(z), where h = φ + z Φ and h′ = Φ. Far below zero, that sum cancels.
    let (log_h, slope) = if z > -25.0 {
        let cdf = 0.5 * libm::erfc(-z / SQRT_2);
        let h = (-0.5 * z * z).exp() / TAU.sqrt() + z * cdf;
        (h.ln(), cdf / h)
    } else {
        (-0.5 * (z * z + TAU.ln()) - (z * z + 3.0).ln(), -z - 2.0 * z / (z * z + 3.0))
    };
    [std.ln() + log_h, -slope / std, 0.5 * (1.0 - z * slope) / (std * std)]
}

/// Goes where the best value so far is expected to improve the most.
pub(crate) fn by_expected_improvement(
    fit: &Posterior<Matern52>,
    rng: &mut Rng,
) -> Outcome<Vec<f64>> {
    let (x, y) = fit.data();
    let best = y.col(0).iter().copied().fold(f64::INFINITY, f64::min);
    let candidates = scatter(CANDIDATES, x.ncols(), rng);
    let improvements = |points: MatRef<'_, f64>| {
        let Prediction { mean, latent_variance, .. } = fit.predict(points)?;
        let each = mean
            .iter()
            .zip(latent_variance)
            .map(|(&mean, variance)| log_expected_improvement(best, mean, variance));
        Ok::<Vec<_>, GpError>(each.collect())
    };
    let negated = |each: &[[f64; 3]]| each.iter().map(|[value, ..]| -value).collect::<Vec<_>>();
    let values = negated(&improvements(candidates.as_ref())?);
    search(candidates, &values, |points| {
        let each = improvements(points)?;
        let slopes = fit.input_gradients(points)?;
        let slope = |i: usize, k: usize| {
            let [_, by_mean, by_variance] = each[i];
            -by_mean * slopes.mean[(i, k)] - by_variance * slopes.variance[(i, k)]
        };
        Ok((negated(&each), Mat::from_fn(points.nrows(), points.ncols(), slope)))
    })
}

type Rule = fn(&Posterior<Matern52>, &mut Rng) -> Outcome<Vec<f64>>;

/// How far the best evaluation is above the least value.
fn regret(problem: &Problem, next_point: Rule, seed: u64) -> Outcome<f64> {
    let mut rng = Rng::seed_from_u64(seed);
    let mut x: Vec<f64> = (0..FIRST_POINTS * problem.columns).map(|_| rng.random()).collect();
    let mut y: Vec<f64> = x.chunks(problem.columns).map(problem.function).collect();
    let mut fit = Gp::default().fit(as_rows(&x, problem.columns), &y)?;
    while y.len() < EVALUATIONS {
        let point = next_point(&fit, &mut rng)?;
        y.push((problem.function)(&point));
        x.extend(point);
        fit = fit.refit(as_rows(&x, problem.columns), &y)?;
    }
    Ok(y.into_iter().fold(f64::INFINITY, f64::min) - problem.least)
}

fn main() -> Outcome<()> {
    let seeds: u64 = std::env::args().nth(1).map_or(Ok(3), |seeds| seeds.parse())?;
    let problems = [
        Problem { name: "Branin", columns: 2, function: branin, least: 0.397_887_357_7 },
        Problem { name: "Hartmann-6", columns: 6, function: hartmann, least: -3.322_368_011 },
    ];
    let rules: [(&str, Rule); 2] = [
        ("log expected improvement", by_expected_improvement),
        ("Thompson sampling", by_thompson_sampling),
    ];
    for problem in &problems {
        for (name, rule) in rules {
            let mut regrets = (0..seeds.max(1))
                .into_par_iter()
                .map(|seed| regret(problem, rule, seed))
                .collect::<Outcome<Vec<_>>>()?;
            regrets.sort_by(f64::total_cmp);
            let median = 0.5 * (regrets[(regrets.len() - 1) / 2] + regrets[regrets.len() / 2]);
            println!("{} by {name}: median regret {median:.2e}", problem.name);
        }
    }
    Ok(())
}
