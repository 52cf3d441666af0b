use faer::Mat;
use rayon::prelude::*;

use super::mixture::moments;
use crate::error::{GpError, checked_level};
use crate::likelihood::{LEAST_VARIANCE, Latent, Likelihood, quantile};
use crate::model::{AsLikelihood, GaussianNoise};
use crate::normal;

const MOMENTS: GpError = GpError::NotOffered(
    "a mean and a variance, which need one latent function and `conditional_moments`; for classes, use `probabilities`",
);
pub(super) const INTERVALS: GpError = GpError::NotOffered(
    "intervals, which need one latent function, `conditional_moments` and `cdf`",
);
const CLASSES: GpError = GpError::NotOffered("classes");

/// The predictive distribution at some points, each on its own, in the target's own terms.
///
/// Each vector has an entry for each point. Several Gaussian targets follow one another. A
/// likelihood's several latent functions lie side by side, point after point.
///
/// From a posterior that averages over its parameters, it is a mixture. The fields are then the
/// mixture's moments, and intervals and densities come from the mixture itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction<L = GaussianNoise> {
    /// The mean of a new target: a level, a rate, or the probability of class 1. It is empty if
    /// the likelihood gives none, where [`Self::mean`] says why.
    pub mean: Vec<f64>,
    /// The variance of a new target, likewise. With Gaussian noise it is the latent one plus the noise.
    pub variance: Vec<f64>,
    /// The mean of the function's value. With Gaussian noise it equals `mean`.
    pub latent_mean: Vec<f64>,
    /// The variance of the function's value.
    pub latent_variance: Vec<f64>,
    pub(super) functions: usize,
    pub(super) observed: L,
    /// The components of a mixture, with their weights. Otherwise there are none.
    pub(super) members: Vec<(f64, Self)>,
}

/// A [`Prediction`] under a likelihood.
pub type VariationalPrediction<'a> = Prediction<&'a dyn Likelihood>;

impl Prediction {
    /// The part that belongs to one target column, if there is such a column.
    pub fn target(&self, column: usize) -> Option<Self> {
        let points = self.mean.len() / self.functions;
        let part = |values: &[f64]| values[column * points..][..points].to_vec();
        (column < self.functions).then(|| Self {
            mean: part(&self.mean),
            variance: part(&self.variance),
            latent_mean: part(&self.latent_mean),
            latent_variance: part(&self.latent_variance),
            functions: 1,
            observed: GaussianNoise,
            members: self
                .members
                .iter()
                .flat_map(|(weight, own)| Some((*weight, own.target(column)?)))
                .collect(),
        })
    }

    /// The standard deviation of a new target.
    pub fn std(&self) -> Vec<f64> {
        self.variance.iter().map(|variance| variance.sqrt()).collect()
    }

    /// Its entries at these places among each target's.
    pub(super) fn select(self, places: &[usize]) -> Self {
        let points = self.mean.len() / self.functions;
        let pick = |values: Vec<f64>| {
            values.chunks(points).flat_map(|target| places.iter().map(|&i| target[i])).collect()
        };
        Self {
            mean: pick(self.mean),
            variance: pick(self.variance),
            latent_mean: pick(self.latent_mean),
            latent_variance: pick(self.latent_variance),
            ..self
        }
    }

    /// Adds to every mean.
    pub(super) fn shift(&mut self, shifts: &[f64]) {
        self.mean.iter_mut().zip(shifts).for_each(|(mean, shift)| *mean += shift);
        self.latent_mean.copy_from_slice(&self.mean);
        self.members.iter_mut().for_each(|(_, member)| member.shift(shifts));
    }

    /// The same function's prediction, for targets that depend on it as `observed` says.
    pub(super) fn under<L: AsLikelihood>(self, observed: L) -> Prediction<L> {
        let Self { mean, variance, latent_mean, latent_variance, functions, .. } = self;
        let mut this = Prediction {
            mean,
            variance,
            latent_mean,
            latent_variance,
            functions,
            observed,
            members: Vec::new(),
        };
        if this.observed.as_likelihood().is_some() {
            let points = this.mean.len() / functions;
            let by_point = |k: usize| k % functions * points + k / functions;
            this.latent_mean =
                (0..this.mean.len()).map(|k| this.latent_mean[by_point(k)]).collect();
            this.latent_variance = (0..this.mean.len())
                .map(|k| this.latent_variance[by_point(k)].max(LEAST_VARIANCE))
                .collect();
        }
        this.derive_moments();
        this
    }
}

impl VariationalPrediction<'_> {
    /// The standard deviation of a new target.
    pub fn std(&self) -> Result<Vec<f64>, GpError> {
        Ok(self.variance()?.into_iter().map(f64::sqrt).collect())
    }

    /// A row for each point, with each class's probability.
    pub fn probabilities(&self) -> Result<Mat<f64>, GpError> {
        self.class_probabilities()
    }

    /// The likeliest class at each point.
    pub fn classes(&self) -> Result<Vec<usize>, GpError> {
        self.likeliest()
    }
}

impl<L: AsLikelihood> Prediction<L> {
    /// The mean of a new target.
    pub fn mean(&self) -> Result<Vec<f64>, GpError> {
        self.offered(&self.mean).cloned()
    }

    /// The variance of a new target.
    pub fn variance(&self) -> Result<Vec<f64>, GpError> {
        self.offered(&self.variance).cloned()
    }

    /// The central intervals that hold a new target with probability `level`, such as 0.95. For
    /// whole numbers, the probability is at least that.
    pub fn interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        let level = checked_level(level)?;
        if self.members.is_empty() && self.observed.as_likelihood().is_none() {
            return Ok(central(level, &self.mean, &self.variance));
        }
        let interval = |i: usize| {
            let moments = (*self.mean.get(i)?, self.variance[i]);
            let scale = self.latent_variance[i].sqrt();
            ends(level, |share| {
                quantile(|y| self.cdf(i, y), share, moments, scale, self.is_discrete())
            })
        };
        self.each(interval).ok_or(INTERVALS)
    }

    /// The central intervals that hold the true level, rate or probability with probability `level`.
    pub fn latent_interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        let level = checked_level(level)?;
        let of_mixture = |i: usize| {
            let cdf = |f: f64| {
                let own = |own: &Self| normal_cdf(f, own.latent_mean[i], own.latent_variance[i]);
                Some(self.components().map(|(weight, member)| weight * own(member)).sum())
            };
            let moments = (self.latent_mean[i], self.latent_variance[i]);
            ends(level, |share| quantile(cdf, share, moments, moments.1.sqrt(), false))
        };
        let intervals = if self.members.is_empty() {
            central(level, &self.latent_mean, &self.latent_variance)
        } else {
            self.each(of_mixture).ok_or(INTERVALS)?
        };
        let Some(likelihood) = self.observed.as_likelihood() else { return Ok(intervals) };
        let respond = |(low, high)| {
            let ends = [likelihood.response(low)?, likelihood.response(high)?];
            Some((ends[0].min(ends[1]), ends[0].max(ends[1])))
        };
        intervals.into_iter().map(respond).collect::<Option<_>>().ok_or(INTERVALS)
    }

    /// Under a likelihood, sets the targets' moments from the function's.
    pub(super) fn derive_moments(&mut self) {
        if let Some(likelihood) = self.observed.as_likelihood() {
            let moments = self.each(|i| likelihood.moments(self.latent(i)));
            (self.mean, self.variance) = moments.unwrap_or_default().into_iter().unzip();
        }
    }

    /// The mixture of these predictions, whose weights add up to 1.
    pub(super) fn mixture(mut members: Vec<(f64, Self)>, observed: L) -> Self {
        if members.len() == 1 {
            return members.remove(0).1;
        }
        let combine = |fields: fn(&Self) -> [&Vec<f64>; 2]| {
            let at = |i: usize| {
                moments(
                    members
                        .iter()
                        .map(move |(weight, own)| (*weight, fields(own)[0][i], fields(own)[1][i])),
                )
            };
            let len = members.iter().map(|(_, own)| fields(own)[0].len()).min().unwrap_or(0);
            (0..len).map(at).unzip()
        };
        let (mean, variance) = combine(|own| [&own.mean, &own.variance]);
        let (latent_mean, latent_variance) =
            combine(|own| [&own.latent_mean, &own.latent_variance]);
        Self {
            mean,
            variance,
            latent_mean,
            latent_variance,
            functions: members[0].1.functions,
            observed,
            members,
        }
    }

    /// Its members with their weights, or itself alone.
    pub(super) fn components(&self) -> impl Iterator<Item = (f64, &Self)> {
        let members = self.members.iter().map(|(weight, member)| (*weight, member));
        members.chain(self.members.is_empty().then_some((1.0, self)))
    }

    pub(super) fn offered<'a>(&self, moments: &'a Vec<f64>) -> Result<&'a Vec<f64>, GpError> {
        if moments.is_empty() && !self.latent_mean.is_empty() { Err(MOMENTS) } else { Ok(moments) }
    }

    pub(super) fn is_discrete(&self) -> bool {
        self.observed.as_likelihood().is_some_and(Likelihood::is_discrete)
    }

    /// How many latent values each target depends on.
    pub(super) fn latents(&self) -> usize {
        self.observed.as_likelihood().map_or(1, |_| self.functions)
    }

    /// Those of target number `i`.
    fn latent(&self, i: usize) -> Latent<'_> {
        let places = i * self.latents()..(i + 1) * self.latents();
        Latent { mean: &self.latent_mean[places.clone()], variance: &self.latent_variance[places] }
    }

    /// What `value` makes of each target's number, if it has an answer for all.
    pub(super) fn each<T: Send>(
        &self,
        value: impl Fn(usize) -> Option<T> + Sync + Send,
    ) -> Option<Vec<T>> {
        (0..self.latent_mean.len() / self.latents())
            .into_par_iter()
            .with_min_len(64)
            .map(value)
            .collect()
    }

    /// The log-density of target number `i` at `y`, for a prediction that is no mixture.
    pub(super) fn own_log_density(&self, i: usize, y: f64) -> f64 {
        if let Some(likelihood) = self.observed.as_likelihood() {
            return likelihood.log_predictive(y, self.latent(i));
        }
        let std = self.variance[i].max(f64::MIN_POSITIVE).sqrt();
        normal::log_pdf((y - self.mean[i]) / std) - std.ln()
    }

    /// The probability that target number `i` is at most `y`.
    pub(super) fn cdf(&self, i: usize, y: f64) -> Option<f64> {
        let of = |own: &Self| match own.observed.as_likelihood() {
            Some(likelihood) => likelihood.predictive_cdf(y, own.latent(i)),
            None => Some(normal_cdf(y, own.mean[i], own.variance[i])),
        };
        self.components().map(|(weight, own)| Some(weight * of(own)?)).sum()
    }

    fn class_probabilities(&self) -> Result<Mat<f64>, GpError> {
        let of = |(weight, own): (f64, &Self)| {
            let likelihood = own.observed.as_likelihood()?;
            let classes = likelihood.classes()?;
            let rows = own.each(|i| likelihood.probabilities(own.latent(i)))?;
            Some(Mat::from_fn(rows.len(), classes, |i, class| weight * rows[i][class]))
        };
        self.components().map(of).reduce(|sum, term| Some(sum? + term?)).flatten().ok_or(CLASSES)
    }

    pub(super) fn likeliest(&self) -> Result<Vec<usize>, GpError> {
        let likeliest = |row: faer::RowRef<'_, f64>| {
            (0..row.ncols())
                .fold(0, |best, class| if row[class] > row[best] { class } else { best })
        };
        Ok(self.class_probabilities()?.row_iter().map(likeliest).collect())
    }
}

fn normal_cdf(at: f64, mean: f64, variance: f64) -> f64 {
    normal::cdf((at - mean) / variance.max(f64::MIN_POSITIVE).sqrt())
}

/// The central interval of the distribution with this quantile function.
fn ends(level: f64, quantile: impl Fn(f64) -> Option<f64>) -> Option<(f64, f64)> {
    let tail = 0.5 * (1.0 - level);
    Some((quantile(tail)?, quantile(1.0 - tail)?))
}

/// The central intervals of some normal distributions.
fn central(level: f64, means: &[f64], variances: &[f64]) -> Vec<(f64, f64)> {
    let z = normal::half_width(level);
    means
        .iter()
        .zip(variances)
        .map(|(mean, variance)| (mean - z * variance.sqrt(), mean + z * variance.sqrt()))
        .collect()
}
