//! A prediction's heavy tails, and the errors that they are measured on.

use super::Prediction;
use crate::observation::Tails;

impl Prediction {
    /// The normal predictions that these tails mix, with their weights.
    pub(super) fn with_tails(self, tails: Option<Tails>) -> Vec<(f64, Self)> {
        let Some(tails) = tails else { return vec![(1.0, self)] };
        let scaled = |(weight, factor): (f64, f64)| {
            let mut own = self.clone();
            for (i, latent) in self.latent_variance.iter().enumerate() {
                let beyond = (latent - tails.reach).max(0.0);
                let variance = beyond + factor * (self.noisy_variance(i) - beyond);
                *own.warps.get_mut(i).map_or(&mut own.variance[i], |(_, variance)| variance) =
                    variance;
            }
            own.derive_moments();
            (weight, own)
        };
        tails.factors().map(scaled).into()
    }

    /// Each target's error over its standard deviation, before any transform is undone.
    pub(crate) fn standardised_errors(&self, y: &[f64]) -> impl Iterator<Item = f64> {
        let error = |(i, &y): (usize, &f64)| {
            (self.warped(i, y) - self.latent_mean[i]) / self.noisy_variance(i).sqrt()
        };
        y.iter().enumerate().map(error)
    }
}
