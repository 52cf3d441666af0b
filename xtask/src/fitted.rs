//! Either kind of fitted model, and what the tools ask of both.

use std::fmt;

use gp_models::likelihood::{AnyLikelihood, Likelihood};
use gp_models::prelude::*;
use gp_models::{Report, Scores};
use serde::{Deserialize, Serialize};

use crate::table::Rows;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fitted {
    Gaussian(Box<Posterior<AnyKernel>>),
    Variational(Box<VariationalPosterior<AnyKernel, AnyLikelihood>>),
}

/// A prediction for each row, in the target's terms.
#[derive(Default)]
pub struct Forecast {
    /// Of a new target. Several classes have none.
    pub moments: Option<(Vec<f64>, Vec<f64>)>,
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

    pub fn forecast(&self, rows: &Rows) -> Result<Forecast, GpError> {
        match self {
            Self::Gaussian(posterior) => {
                let prediction = posterior.predict(&rows.x)?.merged(&rows.versions)?;
                Ok(Forecast {
                    moments: Some((prediction.mean.clone(), prediction.std())),
                    classes: None,
                    latent_variance: prediction.latent_variance,
                })
            }
            Self::Variational(posterior) => {
                let prediction = posterior.predict(&rows.x)?.merged(&rows.versions)?;
                let likelihood = posterior.model().likelihood();
                let moments = (likelihood.latents() == 1)
                    .then(|| Ok::<_, GpError>((prediction.mean()?, prediction.std()?)))
                    .transpose()?;
                let classes = likelihood
                    .classes()
                    .map(|_| Ok::<_, GpError>((prediction.classes()?, prediction.probabilities()?)))
                    .transpose()?;
                Ok(Forecast { moments, classes, latent_variance: prediction.latent_variance })
            }
        }
    }

    /// The scores on held-out rows.
    pub fn scores(&self, rows: &Rows) -> Result<Scores, GpError> {
        match self {
            Self::Gaussian(posterior) => {
                posterior.predict(&rows.x)?.merged(&rows.versions)?.scores(&rows.y)
            }
            Self::Variational(posterior) => {
                posterior.predict(&rows.x)?.merged(&rows.versions)?.scores(&rows.y)
            }
        }
    }
}

impl fmt::Display for Fitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gaussian(posterior) => posterior.fmt(f),
            Self::Variational(posterior) => posterior.fmt(f),
        }
    }
}
