//! Quantiles of a prediction.

use gp_optim::roots::root;

use super::Prediction;
use super::prediction::{INTERVALS, normal_cdf};
use crate::error::{GpError, checked_level};
use crate::likelihood::quantile;
use crate::model::AsLikelihood;
use crate::normal;

/// A point of the standard normal distribution, and the share that lies below it.
#[derive(Clone, Copy)]
struct Point {
    z: f64,
    share: f64,
}

const MIDDLE: Point = Point { z: 0.0, share: 0.5 };

/// The central intervals of distributions whose quantiles are given.
fn central(
    level: f64,
    quantiles: impl Fn(Point) -> Option<Vec<f64>>,
) -> Result<Vec<(f64, f64)>, GpError> {
    let z = normal::half_width(checked_level(level)?);
    let tail = 0.5 * (1.0 - level);
    let lows = quantiles(Point { z: -z, share: tail }).ok_or(INTERVALS)?;
    let highs = quantiles(Point { z, share: 1.0 - tail }).ok_or(INTERVALS)?;
    Ok(lows.into_iter().zip(highs).map(|(a, b)| (a.min(b), a.max(b))).collect())
}

impl<L: AsLikelihood> Prediction<L> {
    /// The median of a new target. Under a transform or a skewed likelihood it differs from the mean.
    pub fn median(&self) -> Result<Vec<f64>, GpError> {
        self.quantiles(MIDDLE).ok_or(INTERVALS)
    }

    /// The central intervals that hold a new target with probability `level`, such as 0.95. For
    /// whole numbers, the probability is at least that.
    pub fn interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        central(level, |point| self.quantiles(point))
    }

    /// The central intervals that hold the true level, rate or probability with probability `level`. Under a
    /// transform, that level is the target's median.
    pub fn latent_interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        let respond = |i: usize, f: f64| match self.observed.as_likelihood() {
            Some(likelihood) => likelihood.for_size(self.size(i), |own| own.response(f)),
            None => Some(f),
        };
        central(level, |point| {
            self.each(|i| respond(i, self.normal_quantile(i, point, |own| own.latent_variance[i])?))
        })
    }

    fn quantiles(&self, point: Point) -> Option<Vec<f64>> {
        if self.observed.as_likelihood().is_none() {
            return self.each(|i| self.normal_quantile(i, point, |own| own.noisy_variance(i)));
        }
        self.each(|i| {
            let moments = (*self.mean.get(i)?, self.variance[i]);
            let scale = self.latent_variance[i].sqrt();
            quantile(|y| self.cdf(i, y), point.share, moments, scale, self.is_discrete())
        })
    }

    /// Where each component is normal before any transform is undone, around its latent mean and with this variance.
    fn normal_quantile(
        &self,
        i: usize,
        point: Point,
        variance: impl Fn(&Self) -> f64,
    ) -> Option<f64> {
        let own_quantile = |(_, own): (f64, &Self)| {
            let z = own.latent_mean[i] + point.z * variance(own).sqrt();
            own.warp(i).map_or(z, |warp| warp.inverse(z))
        };
        // A mixture's quantile lies between those of its components.
        let each = || self.components().map(own_quantile);
        let low = each().fold(f64::INFINITY, f64::min);
        let high = each().fold(f64::NEG_INFINITY, f64::max);
        if low >= high {
            return Some(low);
        }
        let excess = |y: f64| {
            let below = |(weight, own): (f64, &Self)| {
                weight * normal_cdf(own.warped(i, y), own.latent_mean[i], variance(own))
            };
            self.components().map(below).sum::<f64>() - point.share
        };
        root(|y| Some(excess(y)), low, high, 1e-9 * point.share.min(1.0 - point.share))
    }
}
