//! Either kind of fitted model, and what the tools ask of both.

use std::fmt;

use gp_models::Report;
use gp_models::likelihood::{AnyLikelihood, Likelihood};
use gp_models::prelude::*;
use serde::{Deserialize, Serialize};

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

    pub fn forecast(&self, x: MatRef<'_, f64>) -> Result<Forecast, GpError> {
        match self {
            Self::Gaussian(posterior) => {
                let prediction = posterior.predict(x)?;
                Ok(Forecast {
                    moments: Some((prediction.mean.clone(), prediction.std())),
                    classes: None,
                })
            }
            Self::Variational(posterior) => {
                let prediction = posterior.predict(x)?;
                let likelihood = posterior.model().likelihood();
                let moments = (likelihood.latents() == 1)
                    .then(|| Ok::<_, GpError>((prediction.mean()?, prediction.std()?)))
                    .transpose()?;
                let classes = likelihood
                    .classes()
                    .map(|_| Ok::<_, GpError>((prediction.classes()?, prediction.probabilities()?)))
                    .transpose()?;
                Ok(Forecast { moments, classes })
            }
        }
    }

    /// Each score on held-out rows, under its JSON key.
    pub fn scores(
        &self,
        x: MatRef<'_, f64>,
        y: &[f64],
    ) -> Result<Vec<(&'static str, f64)>, GpError> {
        let regression = |scores: [Result<f64, GpError>; 3]| {
            ["rmse", "nlpd", "coverage95"]
                .into_iter()
                .zip(scores)
                .map(|(key, score)| Ok((key, score?)))
                .collect()
        };
        match self {
            Self::Gaussian(posterior) => {
                let prediction = posterior.predict(x)?;
                regression([prediction.rmse(y), prediction.nlpd(y), prediction.coverage(y, 0.95)])
            }
            Self::Variational(posterior) => {
                match (posterior.predict(x)?, posterior.model().likelihood().classes()) {
                    (prediction, Some(_)) => Ok(vec![
                        ("accuracy", prediction.accuracy(y)?),
                        ("nlpd", prediction.nlpd(y)?),
                    ]),
                    (prediction, None) => regression([
                        prediction.rmse(y),
                        prediction.nlpd(y),
                        prediction.coverage(y, 0.95),
                    ]),
                }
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
