use gp_kernels::KernelError;

use super::{Latent, LatentSlopes, Likelihood};
use crate::data::AsMatrix;
use crate::error::{GpError, check_each};

const STEP: f64 = 1e-5;

/// Tests a likelihood's derivatives against central differences at the targets `y`, of which a dozen are
/// plenty. It covers the latent means and variances, and each parameter that is not fixed.
///
/// The error names the first derivative that is off by more than 1 part in 10⁵.
///
/// ```
/// use gp_models::likelihood::{StudentT, check_gradient};
///
/// check_gradient(&StudentT::default(), &[0.3, -1.2, 4.0])?;
/// # Ok::<(), gp_models::GpError>(())
/// ```
pub fn check_gradient<L: Likelihood + Clone>(likelihood: &L, y: &[f64]) -> Result<(), GpError> {
    KernelError::check_size("targets to check at, at least", y.len().max(1), y.len())?;
    KernelError::check_finite("y", y.as_matrix())?;
    check_each(y.as_matrix(), |value| likelihood.check(value))?;
    let mut likelihood = likelihood.clone();
    likelihood.start(y);
    let latents = likelihood.latents();
    let guesses = (&likelihood as &dyn Likelihood).guesses(y.as_matrix());
    let free = likelihood.free_values();
    let mut names: Vec<String> = ["mean", "variance"]
        .iter()
        .flat_map(|moment| {
            (0..latents).map(move |k| format!("the {moment} of latent function {k}"))
        })
        .collect();
    for (name, entry) in likelihood.parameters() {
        names.extend(std::iter::repeat_n(format!("`{name}`"), entry.free_len()));
    }

    for (row, &target) in y.iter().enumerate() {
        // Each target is met at another row's guess too, since every slope is about zero at its own.
        let other = (row + 1) % y.len();
        let gap = |k: usize| guesses[(other, k)] - guesses[(row, k)];
        let unit = (0..latents).map(|k| gap(k).abs()).find(|gap| *gap > 0.0).unwrap_or(1.0);
        let means = (0..latents).map(|k| guesses[(row, k)] + 0.4 * gap(k) + 0.1 * unit);
        let variance = (0.2 * unit).powi(2);
        let point: Vec<f64> = means.chain(vec![variance; latents]).chain(free.clone()).collect();
        let units = [vec![unit; latents], vec![variance; latents], vec![1.0; free.len()]].concat();
        let (value, slopes) = evaluate(&mut likelihood, target, &point);
        for (index, name) in names.iter().enumerate() {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut moved = point.clone();
                moved[index] += step * units[index];
                evaluate(&mut likelihood, target, &moved).0
            });
            let numeric = (above - below) / (2.0 * STEP * units[index]);
            let rounding = 1e-8 * (1.0 + value.abs()) / units[index];
            let analytic = slopes[index];
            let agree = (analytic - numeric).abs() <= 1e-5 * numeric.abs() + rounding;
            if !agree {
                let by = format!("{name} at the target {target}");
                return Err(KernelError::WrongGradient { by, analytic, numeric }.into());
            }
        }
    }
    Ok(())
}

/// The expected log-density and its gradient, at a `point` of latent means, latent variances and free parameters.
fn evaluate(likelihood: &mut dyn Likelihood, y: f64, point: &[f64]) -> (f64, Vec<f64>) {
    let latents = likelihood.latents();
    let (mean, rest) = point.split_at(latents);
    let (variance, free) = rest.split_at(latents);
    likelihood.set_free_values(free);
    let mut gradient = vec![0.0; point.len()];
    let (by_mean, rest) = gradient.split_at_mut(latents);
    let (by_variance, by_free) = rest.split_at_mut(latents);
    let mut parameters = vec![0.0; likelihood.parameter_count()];
    let slopes = LatentSlopes { mean: by_mean, variance: by_variance, parameters: &mut parameters };
    let value = likelihood.expected_log_density(y, Latent { mean, variance }, slopes);
    likelihood.free_gradient(free, &parameters, by_free);
    (value, gradient)
}
