//! Either kind of fitted model, and what the tools ask of both.

use std::fmt;

use gp_models::likelihood::{AnyLikelihood, Likelihood};
use gp_models::prelude::*;
use gp_models::{Finding, GaussianNoise, Observed, Report, Scores};
use serde::{Deserialize, Serialize};

use crate::table::Rows;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fitted {
    Gaussian(Box<Posterior<AnyKernel>>),
    Variational(Box<VariationalPosterior<AnyKernel, AnyLikelihood>>),
}

/// A prediction of one target for each row, in the target's terms.
#[derive(Default)]
pub struct Forecast {
    /// Of a new target. Several classes have none.
    pub moments: Option<(Vec<f64>, Vec<f64>)>,
    /// Unless the targets are classes, the median and then the ends of the 95% interval.
    pub quantiles: Option<[Vec<f64>; 3]>,
    /// The likeliest class, and each class's probability.
    pub classes: Option<(Vec<usize>, Mat<f64>)>,
    /// Of the latent functions, without the scatter of a new target.
    pub latent_variance: Vec<f64>,
}

impl Fitted {
    pub fn report(&self) -> &Report {
        match self {
            Self::Gaussian(posterior) => posterior.report(),
            Self::Variational(posterior) => posterior.report(),
        }
    }

    pub fn kernel(&self) -> &AnyKernel {
        match self {
            Self::Gaussian(posterior) => posterior.model().kernel(),
            Self::Variational(posterior) => posterior.model().kernel(),
        }
    }

    pub fn without_rows(&self) -> Result<Self, GpError> {
        Ok(match self {
            Self::Gaussian(posterior) => Self::Gaussian(Box::new(posterior.without_rows()?)),
            Self::Variational(posterior) => Self::Variational(Box::new(posterior.without_rows()?)),
        })
    }

    pub fn findings(&self) -> &[Finding] {
        match self {
            Self::Gaussian(posterior) => posterior.findings(),
            Self::Variational(posterior) => posterior.findings(),
        }
    }

    /// Each term's part of the function.
    pub fn terms(&self, x: &Mat<f64>) -> Result<Vec<Prediction>, GpError> {
        match self {
            Self::Gaussian(posterior) => posterior.predict_terms(x),
            Self::Variational(posterior) => posterior.predict_terms(x),
        }
    }

    /// The function, before any transform or link.
    pub fn latent_means(&self, x: &Mat<f64>) -> Result<Vec<f64>, GpError> {
        Ok(match self {
            Self::Gaussian(posterior) => posterior.predict(x)?.latent_mean,
            Self::Variational(posterior) => posterior.predict(x)?.latent_mean,
        })
    }

    /// With several targets, the scores of each that these rows have.
    pub fn scores_by_target(&self, rows: &Rows) -> anyhow::Result<Vec<Option<Scores>>> {
        let (Self::Gaussian(posterior), 2..) = (self, rows.y.ncols()) else {
            return Ok(Vec::new());
        };
        let prediction = posterior.predict(&rows.x)?.merged(&rows.versions)?;
        Ok((0..rows.y.ncols()).map(|j| prediction.target(j)?.scores(rows.y.col(j)).ok()).collect())
    }

    /// One for each target. Their quantiles cost more, and are found only if asked for.
    pub fn forecasts(&self, rows: &Rows, with_quantiles: bool) -> anyhow::Result<Vec<Forecast>> {
        match self {
            Self::Gaussian(posterior) => {
                let prediction = posterior.predict(&rows.x)?.merged(&rows.versions)?;
                let forecast = |own: Prediction| {
                    Ok(Forecast {
                        moments: Some((own.mean.clone(), own.std())),
                        quantiles: with_quantiles
                            .then(|| quantiles::<GaussianNoise>(&own))
                            .transpose()?,
                        classes: None,
                        latent_variance: own.latent_variance,
                    })
                };
                (0..).map_while(|target| prediction.target(target)).map(forecast).collect()
            }
            Self::Variational(posterior) => {
                let mut prediction = posterior.predict(&rows.x)?.merged(&rows.versions)?;
                if let Some(sizes) = &rows.sizes {
                    prediction =
                        prediction.with_sizes(sizes).map_err(|error| rows.explain(error))?;
                }
                let likelihood = posterior.model().likelihood();
                let moments = (likelihood.latents() == 1)
                    .then(|| Ok::<_, GpError>((prediction.mean()?, prediction.std()?)))
                    .transpose()?;
                let classes = likelihood
                    .classes()
                    .map(|_| Ok::<_, GpError>((prediction.classes()?, prediction.probabilities()?)))
                    .transpose()?;
                let is_wanted = with_quantiles && classes.is_none();
                let quantiles =
                    is_wanted.then(|| quantiles::<AnyLikelihood>(&prediction)).transpose()?;
                Ok(vec![Forecast {
                    moments,
                    quantiles,
                    classes,
                    latent_variance: prediction.latent_variance,
                }])
            }
        }
    }

    /// The scores on held-out rows.
    pub fn scores(&self, rows: &Rows) -> anyhow::Result<Scores> {
        let scores = match self {
            Self::Gaussian(posterior) => {
                posterior.predict(&rows.x)?.merged(&rows.versions)?.scores(rows.observed())
            }
            Self::Variational(posterior) => {
                posterior.predict(&rows.x)?.merged(&rows.versions)?.scores(rows.observed())
            }
        };
        scores.map_err(|error| rows.explain(error))
    }
}

fn quantiles<L: Observed>(
    prediction: &Prediction<L::Borrowed<'_>>,
) -> Result<[Vec<f64>; 3], GpError> {
    let (low, high) = prediction.interval(0.95)?.into_iter().unzip();
    Ok([prediction.median()?, low, high])
}

impl fmt::Display for Fitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gaussian(posterior) => posterior.fmt(f),
            Self::Variational(posterior) => posterior.fmt(f),
        }
    }
}
