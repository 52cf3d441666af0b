use faer::Mat;
use gp_kernels::Points;
use gp_linalg::LinalgError;

use crate::GpError;

/// Writes the lower triangle of the covariance into a reused buffer.
pub(crate) fn fill_covariance(
    points: &Points,
    noise: &[f64],
    matrix: &mut Mat<f64>,
) -> Result<(), GpError> {
    let n = points.len();
    matrix.resize_with(n, n, |_, _| 0.0);
    points.gram_lower(matrix.as_mut())?;
    noise.iter().enumerate().for_each(|(i, noise)| matrix[(i, i)] += noise);
    Ok(())
}

/// Runs a factorisation with `jitter`, and then with ten times more each time that it fails, from
/// 1e-10 to 1e-4 of the mean variance. `jitter` is left at what worked.
pub(crate) fn with_jitter<T>(
    points: &Points,
    jitter: &mut f64,
    mut attempt: impl FnMut(f64) -> Result<T, GpError>,
) -> Result<T, GpError> {
    let mut trial = *jitter;
    loop {
        let outcome = attempt(trial);
        if !matches!(outcome, Err(GpError::Linalg(LinalgError::Pivot { .. }))) {
            *jitter = trial;
            return outcome;
        }
        let variance = points.diagonal().iter().sum::<f64>() / points.len() as f64;
        trial = (10.0 * trial).max(1e-10 * variance);
        if !(trial > 0.0 && trial < 2e-4 * variance) {
            return outcome;
        }
    }
}
