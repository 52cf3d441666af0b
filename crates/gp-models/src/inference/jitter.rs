use gp_kernels::Points;
use gp_linalg::LinalgError;

use crate::error::GpError;

/// The least and the most jitter that is added, as shares of the mean prior variance. Less is lost
/// in the rounding, and more would change the model.
const SHARES: [f64; 2] = [1e-10, 2e-4];

/// Variance on the diagonal that is there for the arithmetic's sake.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Jitter {
    /// The model's own.
    pub given: f64,
    /// What has been needed beyond that so far.
    pub added: f64,
    /// Whether a failed factorisation takes more. If not, it is the optimiser's to avoid.
    pub may_grow: bool,
}

impl Jitter {
    /// Starts from the model's own, and `added`.
    pub fn new(given: f64, added: f64) -> Self {
        Self { given, added, may_grow: true }
    }

    /// Each row's noise, with the model's own jitter and this much more.
    pub fn diagonal(self, noise: &[f64], added: f64) -> Vec<f64> {
        noise.iter().map(|noise| noise + self.given + added).collect()
    }

    /// Runs a factorisation with the added jitter, and then with ten times more each time that it
    /// fails. Returns its result, and the amount that worked.
    pub fn retry<T>(
        self,
        points: &Points,
        attempt: impl FnMut(f64) -> Result<T, GpError>,
    ) -> Result<(T, f64), GpError> {
        self.retry_with(|| Ok(points.diagonal()), attempt)
    }

    /// The same, where the rows' prior `variances` are worked out only after a failure.
    pub fn retry_with<T>(
        self,
        variances: impl Fn() -> Result<Vec<f64>, GpError>,
        mut attempt: impl FnMut(f64) -> Result<T, GpError>,
    ) -> Result<(T, f64), GpError> {
        let mut added = self.added;
        loop {
            match attempt(added) {
                Err(error @ GpError::Linalg(LinalgError::Pivot { .. })) if self.may_grow => {
                    let variances = variances()?;
                    let variance = variances.iter().sum::<f64>() / variances.len() as f64;
                    added = (10.0 * added).max(SHARES[0] * variance);
                    if !(added > 0.0 && added < SHARES[1] * variance) {
                        return Err(error);
                    }
                }
                outcome => return outcome.map(|result| (result, added)),
            }
        }
    }
}
