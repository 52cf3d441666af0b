//! How well a prediction did, against known targets.

use faer::MatRef;
use gp_kernels::KernelError;

use super::prediction::{INTERVALS, Prediction, VariationalPrediction};
use crate::data::AsMatrix;
use crate::error::{GpError, checked_level};
use crate::likelihood::log_sum_exp;
use crate::model::AsLikelihood;

/// The usual scores on some rows. One that does not suit the kind of target is `None`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scores {
    /// How many rows were scored.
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

impl<L: AsLikelihood> Prediction<L> {
    /// All the scores that suit the kind of target.
    pub fn scores(&self, y: impl AsMatrix) -> Result<Scores, GpError> {
        let y = y.as_matrix();
        let nlpd = self.nlpd(y)?;
        let has_classes = self.observed.as_likelihood().is_some_and(|own| own.classes().is_some());
        // The targets have been checked, so what fails now is what the likelihood does not give.
        Ok(Scores {
            rows: y.nrows(),
            rmse: (!has_classes).then(|| self.rmse(y).ok()).flatten(),
            nlpd,
            coverage95: (!has_classes).then(|| self.coverage(y, 0.95).ok()).flatten(),
            accuracy: self.share_right(y).ok(),
        })
    }

    /// The root mean squared error of the mean, against targets or against their true means.
    pub fn rmse(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        let means = self.offered(&self.mean)?;
        Ok(self.average(y.as_matrix(), false, |i, y| Some((y - means[i]).powi(2)))?.sqrt())
    }

    /// The negative log predictive density or probability of `y`, averaged, in nats.
    pub fn nlpd(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        self.average(y.as_matrix(), true, |i, y| {
            if self.members.is_empty() {
                return Some(-self.own_log_density(i, y));
            }
            let terms =
                self.components().map(|(weight, own)| weight.ln() + own.own_log_density(i, y));
            Some(-log_sum_exp(&terms.collect::<Vec<_>>()))
        })
    }

    /// The share of `y` that lies in [`Self::interval`].
    pub fn coverage(&self, y: impl AsMatrix, level: f64) -> Result<f64, GpError> {
        let tail = 0.5 * (1.0 - checked_level(level)?);
        self.average(y.as_matrix(), true, |i, y| {
            let at_most = self.cdf(i, y)?;
            let below = if self.is_discrete() { self.cdf(i, y - 1.0)? } else { at_most };
            Some(f64::from(at_most >= tail && below <= 1.0 - tail))
        })
    }

    fn share_right(&self, y: MatRef<'_, f64>) -> Result<f64, GpError> {
        let classes = self.likeliest()?;
        self.average(y, true, |i, y| Some(f64::from(classes[i] as f64 == y)))
    }

    /// The average of `score` over `y`, which is checked against the likelihood if it `is_targets`.
    fn average(
        &self,
        y: MatRef<'_, f64>,
        is_targets: bool,
        score: impl Fn(usize, f64) -> Option<f64> + Sync + Send,
    ) -> Result<f64, GpError> {
        KernelError::check_size("columns of y", self.functions / self.latents(), y.ncols())?;
        KernelError::check_size("rows of y", self.latent_mean.len() / self.functions, y.nrows())?;
        KernelError::check_finite("y", y)?;
        if y.nrows() == 0 {
            return Err(GpError::Empty { what: "y", rows: 0, columns: y.ncols() });
        }
        if let Some(likelihood) = self.observed.as_likelihood().filter(|_| is_targets) {
            likelihood.check_targets(y)?;
        }
        let scores = self.each(|i| score(i, y[(i % y.nrows(), i / y.nrows())])).ok_or(INTERVALS)?;
        Ok(scores.iter().sum::<f64>() / scores.len() as f64)
    }
}
