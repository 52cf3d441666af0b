use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::{Latent, LatentSlopes, Likelihood};

/// Σ E[ln p(y | f)] over some rows, with its derivatives. Each matrix has a row for each of them,
/// and a column for each latent function.
pub(crate) struct Expectations {
    pub value: f64,
    pub by_means: Mat<f64>,
    pub by_variances: Mat<f64>,
    pub by_parameters: Vec<f64>,
}

impl Expectations {
    /// Under independent normals with these means and variances, and times `scale`.
    pub fn new(
        likelihood: &dyn Likelihood,
        y: MatRef<'_, f64>,
        means: MatRef<'_, f64>,
        variances: MatRef<'_, f64>,
        scale: f64,
    ) -> Self {
        let latents = means.ncols();
        // For each row: its expectation, then its slopes by means, variances and parameters.
        let width = 1 + 2 * latents + likelihood.parameter_count();
        let mut results = vec![0.0; width * y.nrows()];
        let rows = results.par_chunks_mut(width).enumerate().with_min_len(64);
        rows.for_each_init(Vec::new, |moments, (i, result)| {
            moments.clear();
            moments.extend(means.row(i).iter());
            moments.extend(
                variances.row(i).iter().map(|variance| variance.max(super::LEAST_VARIANCE)),
            );
            let (mean, variance) = moments.split_at(latents);
            let (by_mean, rest) = result[1..].split_at_mut(latents);
            let (by_variance, parameters) = rest.split_at_mut(latents);
            let slopes = LatentSlopes { mean: by_mean, variance: by_variance, parameters };
            let f = Latent { mean, variance };
            result[0] =
                likelihood.for_row(y, i, |own| own.expected_log_density(y[(i, 0)], f, slopes));
        });
        let results = scale * MatRef::from_row_major_slice(&results, y.nrows(), width);
        Self {
            value: results.col(0).sum(),
            by_means: results.subcols(1, latents).to_owned(),
            by_variances: results.subcols(1 + latents, latents).to_owned(),
            by_parameters: results
                .col_iter()
                .skip(1 + 2 * latents)
                .map(|slopes| slopes.sum())
                .collect(),
        }
    }
}
