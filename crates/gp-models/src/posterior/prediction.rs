use faer::Mat;
use gp_kernels::KernelError;
use rayon::prelude::*;

use super::mixture::moments;
use crate::data::AsMatrix;
use crate::error::GpError;
use crate::likelihood::{LEAST_VARIANCE, Latent, Likelihood};
use crate::model::{AsLikelihood, GaussianNoise};
use crate::normal;
use crate::observation::Warp;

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
    /// The mean of the function's value. With Gaussian noise it equals `mean`, except that under a
    /// transform it is in the transform's units.
    pub latent_mean: Vec<f64>,
    /// The variance of the function's value.
    pub latent_variance: Vec<f64>,
    pub(super) functions: usize,
    pub(super) observed: L,
    /// The components of a mixture, with their weights. Otherwise there are none.
    pub(super) members: Vec<(f64, Self)>,
    /// Under a transform, each entry's own, and the variance of a transformed new target. A mixture has none.
    pub(super) warps: Vec<(Warp, f64)>,
    /// Each point's exposure or trials, if they were given.
    pub(super) sizes: Vec<f64>,
    /// Whether the targets that it is scored on may have gaps.
    pub(super) allows_missing: bool,
}

/// A [`Prediction`] under a likelihood.
pub type VariationalPrediction<'a> = Prediction<&'a dyn Likelihood>;

impl Prediction {
    /// The part that belongs to one target column, if there is such a column.
    pub fn target(&self, column: usize) -> Option<Self> {
        let points = self.mean.len() / self.functions;
        let entries: Vec<usize> =
            (0..points).map(|i| column.saturating_mul(points).saturating_add(i)).collect();
        (column < self.functions).then(|| self.entries(&entries, 1))
    }

    /// The standard deviation of a new target.
    pub fn std(&self) -> Vec<f64> {
        self.variance.iter().map(|variance| variance.sqrt()).collect()
    }

    /// Its entries at these places among each target's.
    pub(super) fn select(self, places: &[usize]) -> Self {
        let points = self.mean.len() / self.functions;
        let of_target = |target: usize| places.iter().map(move |place| target * points + place);
        self.entries(&(0..self.functions).flat_map(of_target).collect::<Vec<_>>(), self.functions)
    }

    /// These entries, which are of so many targets.
    fn entries(&self, entries: &[usize], functions: usize) -> Self {
        let pick = |values: &[f64]| entries.iter().map(|&i| values[i]).collect();
        let of_member = |(weight, own): &(f64, Self)| (*weight, own.entries(entries, functions));
        Self {
            mean: pick(&self.mean),
            variance: pick(&self.variance),
            latent_mean: pick(&self.latent_mean),
            latent_variance: pick(&self.latent_variance),
            functions,
            members: self.members.iter().map(of_member).collect(),
            warps: entries.iter().flat_map(|&i| self.warps.get(i)).copied().collect(),
            sizes: Vec::new(),
            ..*self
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
        let Self {
            mean,
            variance,
            latent_mean,
            latent_variance,
            functions,
            warps,
            sizes,
            allows_missing,
            ..
        } = self;
        let mut this = Prediction {
            mean,
            variance,
            latent_mean,
            latent_variance,
            functions,
            observed,
            members: Vec::new(),
            warps,
            sizes,
            allows_missing,
        };
        if this.observed.as_likelihood().is_some() {
            let points = this.mean.len() / functions;
            let by_point = |k: usize| k % functions * points + k / functions;
            this.latent_mean =
                (0..this.mean.len()).map(|k| this.latent_mean[by_point(k)]).collect();
            this.latent_variance = (0..this.mean.len())
                .map(|k| this.latent_variance[by_point(k)].max(LEAST_VARIANCE))
                .collect();
            this.derive_moments();
        }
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

    /// The prediction for rows of these sizes, under a likelihood that has any: exposures for
    /// [`Exposed`](crate::likelihood::Exposed), or numbers of trials for [`Binomial`](crate::likelihood::Binomial).
    /// Until then it is for a size of 1, and so gives rates or probabilities.
    pub fn with_sizes(mut self, sizes: &[f64]) -> Result<Self, GpError> {
        let likelihood = self.observed.as_likelihood().filter(|own| own.has_sizes());
        let likelihood = likelihood.ok_or(GpError::NotOffered("a size for each row"))?;
        KernelError::check_size("sizes", self.latent_mean.len() / self.latents(), sizes.len())?;
        likelihood.check_sizes(sizes.as_matrix())?;
        self.sizes = sizes.to_vec();
        if self.members.is_empty() {
            self.derive_moments();
            return Ok(self);
        }
        let sized = |(weight, own): (f64, Self)| Ok((weight, own.with_sizes(sizes)?));
        let members = self.members.into_iter().map(sized).collect::<Result<_, GpError>>()?;
        Ok(Self::mixture(members, self.observed))
    }

    /// Under a likelihood or a transform, sets the targets' moments from the function's.
    pub(super) fn derive_moments(&mut self) {
        let moments = match self.observed.as_likelihood() {
            Some(likelihood) => {
                self.each(|i| likelihood.for_size(self.size(i), |own| own.moments(self.latent(i))))
            }
            None if self.warps.is_empty() => return,
            None => self
                .each(|i| Some(self.warp(i)?.moments(self.latent_mean[i], self.noisy_variance(i)))),
        };
        (self.mean, self.variance) = moments.unwrap_or_default().into_iter().unzip();
    }

    pub(super) fn size(&self, i: usize) -> Option<f64> {
        self.sizes.get(i).copied()
    }

    pub(super) fn warp(&self, i: usize) -> Option<Warp> {
        self.warps.get(i).map(|(warp, _)| *warp)
    }

    /// `y` under the transform of target number `i`, if it has one.
    pub(super) fn warped(&self, i: usize, y: f64) -> f64 {
        self.warp(i).map_or(y, |warp| warp.forward(y))
    }

    /// With Gaussian noise, the variance of that value.
    pub(super) fn noisy_variance(&self, i: usize) -> f64 {
        self.warps.get(i).map_or(self.variance[i], |(_, variance)| *variance)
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
        let (mean, variance) = match members[0].1.warps.len() {
            0 => combine(|own| [&own.mean, &own.variance]),
            count => (0..count)
                .into_par_iter()
                .with_min_len(64)
                .map(|i| Self::warped_moments(&members, i))
                .unzip(),
        };
        let (latent_mean, latent_variance) =
            combine(|own| [&own.latent_mean, &own.latent_variance]);
        Self {
            mean,
            variance,
            latent_mean,
            latent_variance,
            functions: members[0].1.functions,
            observed,
            warps: Vec::new(),
            sizes: members[0].1.sizes.clone(),
            allows_missing: members[0].1.allows_missing,
            members,
        }
    }

    /// The moments of entry `i` of a mixture under a transform. A mean grows as exp(variance / 2), so one wide member
    /// would swamp the rest, however unlikely it is. Here none is taken to be much wider than the middle one.
    fn warped_moments(members: &[(f64, Self)], i: usize) -> (f64, f64) {
        const WIDEST: f64 = 3.0;
        let mut variances: Vec<f64> =
            members.iter().map(|(_, own)| own.noisy_variance(i)).collect();
        let most = WIDEST * *variances.select_nth_unstable_by(members.len() / 2, f64::total_cmp).1;
        let each = members.iter().map(|(weight, own)| {
            let (mean, variance) = match own.warps[i] {
                (warp, variance) if variance > most => warp.moments(own.latent_mean[i], most),
                _ => (own.mean[i], own.variance[i]),
            };
            (*weight, mean, variance)
        });
        moments(each.collect::<Vec<_>>().into_iter())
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
            return likelihood.for_size(self.size(i), |own| own.log_predictive(y, self.latent(i)));
        }
        let std = self.noisy_variance(i).max(f64::MIN_POSITIVE).sqrt();
        let log_slope = self.warp(i).map_or(0.0, |warp| warp.log_slope(y));
        normal::log_pdf((self.warped(i, y) - self.latent_mean[i]) / std) - std.ln() + log_slope
    }

    /// The probability that target number `i` is at most `y`.
    pub(super) fn cdf(&self, i: usize, y: f64) -> Option<f64> {
        let of = |own: &Self| match own.observed.as_likelihood() {
            Some(likelihood) => {
                likelihood.for_size(own.size(i), |sized| sized.predictive_cdf(y, own.latent(i)))
            }
            None => Some(normal_cdf(own.warped(i, y), own.latent_mean[i], own.noisy_variance(i))),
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

pub(super) fn normal_cdf(at: f64, mean: f64, variance: f64) -> f64 {
    normal::cdf((at - mean) / variance.max(f64::MIN_POSITIVE).sqrt())
}
