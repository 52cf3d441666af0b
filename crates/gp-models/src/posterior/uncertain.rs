//! Predictions at inputs that are themselves uncertain.

use gp_kernels::KernelError;

use super::Prediction;
use super::mixture::moments;
use crate::error::{GpError, require};
use crate::model::AsLikelihood;

impl<L: AsLikelihood + Copy> Prediction<L> {
    /// Merges each run of points into one, for inputs that are only known to be one of several. `counts`
    /// says how many equally likely versions each input has. The function's value is taken to be normal,
    /// with the mean and the variance that it has over all the versions. Any
    /// [sizes](Self::with_sizes) are to be given after this.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let x: Vec<f64> = (0..20).map(f64::from).collect();
    /// let fit = Gp::default().fit(&x, &x)?;
    /// // The first input is 3, and the second is either 4 or 8.
    /// let prediction = fit.predict([3.0, 4.0, 8.0])?.merged(&[1, 2])?;
    /// assert!((prediction.mean[1] - 6.0).abs() < 0.01 && (prediction.std()[1] - 2.0).abs() < 0.01);
    /// # Ok::<(), GpError>(())
    /// ```
    pub fn merged(&self, counts: &[usize]) -> Result<Self, GpError> {
        require(!counts.contains(&0), "each input needs at least one version")?;
        let total = counts.iter().fold(0, |total: usize, &count| total.saturating_add(count));
        let points = self.latent_mean.len() / self.functions;
        KernelError::check_size("versions of the inputs", points, total)?;
        let members = self.components().map(|(weight, own)| (weight, own.merged_alone(counts)));
        Ok(Self::mixture(members.collect(), self.observed))
    }

    fn merged_alone(&self, counts: &[usize]) -> Self {
        // A point's latent values lie side by side, and Gaussian targets follow one another.
        let stride = self.latents();
        let targets = self.functions / stride;
        let merge = |variances: &[f64]| {
            let mut merged = Vec::new();
            let mut first = 0;
            for &count in counts.iter().cycle().take(targets * counts.len()) {
                let weight = (count as f64).recip();
                let end = first + count * stride;
                merged.extend((first..first + stride).map(|start| {
                    let places = (start..end).step_by(stride);
                    moments(places.map(|at| (weight, self.latent_mean[at], variances[at])))
                }));
                first = end;
            }
            merged.into_iter().unzip()
        };
        let (latent_mean, latent_variance) = merge(&self.latent_variance);
        let mut merged = Self {
            mean: Vec::new(),
            variance: Vec::new(),
            latent_mean,
            latent_variance,
            members: Vec::new(),
            warps: Vec::new(),
            sizes: Vec::new(),
            ..*self
        };
        if self.observed.as_likelihood().is_none() {
            let noisy: Vec<f64> = (0..self.mean.len()).map(|i| self.noisy_variance(i)).collect();
            (merged.mean, merged.variance) = merge(&noisy);
            // A point's versions are of one target, and so have one transform.
            let mut first = 0;
            for (count, &variance) in counts.iter().cycle().zip(&merged.variance) {
                merged.warps.extend(self.warp(first).map(|warp| (warp, variance)));
                first += count;
            }
        }
        merged.derive_moments();
        merged
    }
}
