//! How well a prediction did, against known targets.

use faer::{ColRef, MatRef};
use gp_kernels::KernelError;

use super::prediction::{INTERVALS, Prediction, VariationalPrediction};
use crate::data::{AsMatrix, check_present};
use crate::error::{GpError, checked_level};
use crate::likelihood::log_sum_exp;
use crate::model::AsLikelihood;

/// The usual scores on some rows. One that does not suit the kind of target is `None`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scores {
    /// How many rows were scored, or how many values of correlated outputs.
    pub rows: usize,
    /// As [`Prediction::rmse`], unless the targets are classes.
    pub rmse: Option<f64>,
    /// As [`Prediction::nlpd`].
    pub nlpd: f64,
    /// The share of the targets in their 95% interval, unless they are classes.
    pub coverage95: Option<f64>,
    /// As [`Prediction::accuracy`], if they are.
    pub accuracy: Option<f64>,
}

impl Scores {
    /// The scores of all these parts' rows together.
    pub fn pooled(parts: &[Self]) -> Self {
        let rows: usize = parts.iter().map(|part| part.rows).sum();
        let average = |score: fn(&Self) -> Option<f64>| {
            parts
                .iter()
                .map(|part| Some(score(part)? * part.rows as f64))
                .sum::<Option<f64>>()
                .map(|total| total / rows as f64)
        };
        Self {
            rows,
            rmse: average(|part| part.rmse.map(|rmse| rmse * rmse)).map(f64::sqrt),
            nlpd: average(|part| Some(part.nlpd)).unwrap_or_default(),
            coverage95: average(|part| part.coverage95),
            accuracy: average(|part| part.accuracy),
        }
    }
}

impl VariationalPrediction<'_> {
    /// The share of `y` that is the likeliest class.
    pub fn accuracy(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        self.share_right(y.as_matrix())
    }
}

impl<L: AsLikelihood + Copy> Prediction<L> {
    /// All the scores that suit the kind of target. Here and in each score, `y` is laid out as it was for training,
    /// with any sizes or missing values.
    pub fn scores(&self, y: impl AsMatrix) -> Result<Scores, GpError> {
        let y = y.as_matrix();
        let nlpd = self.nlpd(y)?;
        let has_classes = self.observed.as_likelihood().is_some_and(|own| own.classes().is_some());
        // The targets have been checked, so what fails now is what the likelihood does not give.
        Ok(Scores {
            rows: if self.allows_missing {
                y.col_iter().flat_map(ColRef::iter).filter(|y| !y.is_nan()).count()
            } else {
                y.nrows()
            },
            rmse: (!has_classes).then(|| self.rmse(y).ok()).flatten(),
            nlpd,
            coverage95: (!has_classes).then(|| self.coverage(y, 0.95).ok()).flatten(),
            accuracy: self.share_right(y).ok(),
        })
    }

    /// The root mean squared error of the mean, against targets or against their true means.
    pub fn rmse(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        self.offered(&self.mean)?;
        Ok(self
            .average(y.as_matrix(), false, |this, i, y| Some((y - this.mean[i]).powi(2)))?
            .sqrt())
    }

    /// The negative log predictive density or probability of `y`, averaged, in nats.
    pub fn nlpd(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        self.average(y.as_matrix(), true, |this, i, y| {
            if this.members.is_empty() {
                return Some(-this.own_log_density(i, y));
            }
            let terms =
                this.components().map(|(weight, own)| weight.ln() + own.own_log_density(i, y));
            Some(-log_sum_exp(&terms.collect::<Vec<_>>()))
        })
    }

    /// The share of `y` that lies in [`Self::interval`].
    pub fn coverage(&self, y: impl AsMatrix, level: f64) -> Result<f64, GpError> {
        let tail = 0.5 * (1.0 - checked_level(level)?);
        self.average(y.as_matrix(), true, |this, i, y| {
            let at_most = this.cdf(i, y)?;
            let below = if this.is_discrete() { this.cdf(i, y - 1.0)? } else { at_most };
            Some(f64::from(at_most >= tail && below <= 1.0 - tail))
        })
    }

    fn share_right(&self, y: MatRef<'_, f64>) -> Result<f64, GpError> {
        let classes = self.likeliest()?;
        self.average(y, true, |_, i, y| Some(f64::from(classes[i] as f64 == y)))
    }

    /// The average of `score` over `y`, which is checked against the model if it `is_targets`. Each score is given the
    /// prediction at the sizes that `y` has.
    fn average(
        &self,
        y: MatRef<'_, f64>,
        is_targets: bool,
        score: impl Fn(&Self, usize, f64) -> Option<f64> + Sync + Send,
    ) -> Result<f64, GpError> {
        let likelihood = self.observed.as_likelihood();
        if likelihood.is_some_and(|own| own.has_sizes()) && y.ncols() == 2 {
            let sizes: Vec<f64> = y.col(1).iter().copied().collect();
            return self.clone().with_sizes(&sizes)?.average(y.subcols(0, 1), is_targets, score);
        }
        KernelError::check_size("columns of y", self.functions / self.latents(), y.ncols())?;
        KernelError::check_size("rows of y", self.latent_mean.len() / self.functions, y.nrows())?;
        if self.allows_missing {
            check_present(y).map(drop)
        } else {
            KernelError::check_finite("y", y)
        }?;
        let target = |i: usize| y[(i % y.nrows(), i / y.nrows())];
        let present: Vec<usize> =
            (0..y.nrows() * y.ncols()).filter(|&i| !target(i).is_nan()).collect();
        if present.is_empty() {
            return Err(GpError::Empty { what: "y", rows: 0, columns: y.ncols() });
        }
        for &i in present.iter().filter(|_| is_targets) {
            let value = target(i);
            self.check(i, value).map_err(|expected| GpError::InvalidTarget {
                row: i % y.nrows(),
                value,
                expected,
            })?;
        }
        let of_entry =
            |i: usize| if target(i).is_nan() { Some(0.0) } else { score(self, i, target(i)) };
        Ok(self.each(of_entry).ok_or(INTERVALS)?.iter().sum::<f64>() / present.len() as f64)
    }

    /// `Ok` if target number `i` can be `y`, and otherwise what it must be.
    fn check(&self, i: usize, y: f64) -> Result<(), &'static str> {
        match self.observed.as_likelihood() {
            Some(likelihood) if likelihood.has_sizes() && self.sizes.is_empty() => {
                Err("followed by its size, in a second column of y")
            }
            Some(likelihood) => likelihood.for_size(self.size(i), |own| own.check(y)),
            None => self
                .components()
                .flat_map(|(_, own)| own.warp(i))
                .try_for_each(|warp| warp.check(y)),
        }
    }
}
