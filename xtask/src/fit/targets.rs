//! The options that say what kind of target it is.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use gp_models::likelihood::AnyLikelihood;
use gp_models::prelude::*;

use crate::table::{Schema, Target};

#[derive(clap::Args)]
#[group(id = "targets")]
pub struct Options {
    /// What kind of target it is
    #[arg(long, default_value = "gaussian")]
    likelihood: LikelihoodName,
    /// The time, area or population that each row's count or amount covers
    #[arg(long, value_name = "COL", conflicts_with = "trials")]
    exposure: Option<String>,
    /// The number of trials in each row; it implies --likelihood binomial
    #[arg(long, value_name = "COL")]
    trials: Option<String>,
    /// Whether Gaussian noise may change with the input [default: constant]
    #[arg(long)]
    noise: Option<NoiseName>,
    /// Model a transform of the target; results stay in its own units [default: none]
    #[arg(long)]
    transform: Option<TransformName>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LikelihoodName {
    Gaussian,
    /// Two classes
    Bernoulli,
    /// Several classes
    Softmax,
    /// Counts
    NegativeBinomial,
    /// Counts whose variance is known to equal their mean
    Poisson,
    /// Successes out of --trials
    Binomial,
    /// Positive numbers whose noise grows with their size
    Gamma,
    /// Numbers with outliers
    StudentT,
}

#[derive(Clone, Copy, ValueEnum)]
enum NoiseName {
    Constant,
    Varying,
}

#[derive(Clone, Copy, ValueEnum)]
enum TransformName {
    None,
    /// For positive targets
    Log,
    /// A learned power, for any targets
    Power,
}

impl Options {
    fn name(&self) -> LikelihoodName {
        let is_implied = self.trials.is_some() && self.likelihood == LikelihoodName::Gaussian;
        if is_implied { LikelihoodName::Binomial } else { self.likelihood }
    }

    pub fn needed(&self) -> Target {
        use LikelihoodName::*;
        match self.name() {
            Gaussian | StudentT | Gamma => Target::Number,
            Bernoulli => Target::Classes { most: 2 },
            Softmax => Target::Classes { most: 256 },
            NegativeBinomial | Poisson | Binomial => Target::Count,
        }
    }

    /// The column of exposures or of trials.
    pub fn size(&self) -> Result<Option<&str>> {
        use LikelihoodName::*;
        ensure!(
            self.trials.is_some() == (self.name() == Binomial),
            "--likelihood binomial and --trials COL go together"
        );
        ensure!(
            self.exposure.is_none() || matches!(self.name(), NegativeBinomial | Poisson | Gamma),
            "--exposure needs --likelihood negative-binomial, poisson or gamma"
        );
        Ok(self.exposure.as_deref().or(self.trials.as_deref()))
    }

    /// The model with its noise and its transform.
    pub fn applied(&self, model: Gp<AnyKernel>) -> Gp<AnyKernel> {
        let model = match self.noise {
            Some(NoiseName::Varying) => model.with_noise(Noise::varying()),
            Some(NoiseName::Constant) | None => model,
        };
        match self.transform {
            Some(TransformName::Log) => model.with_transform(TargetTransform::log()),
            Some(TransformName::Power) => model.with_transform(TargetTransform::power()),
            Some(TransformName::None) | None => model,
        }
    }

    /// `None` for Gaussian noise.
    pub fn likelihood(&self, columns: &Schema) -> Option<AnyLikelihood> {
        let likelihood = match self.name() {
            LikelihoodName::Gaussian => return None,
            LikelihoodName::Bernoulli => AnyLikelihood::Bernoulli(Bernoulli),
            LikelihoodName::Softmax => {
                AnyLikelihood::Softmax(Softmax::new(columns.target.labels().len()))
            }
            LikelihoodName::NegativeBinomial => {
                AnyLikelihood::NegativeBinomial(NegativeBinomial::default())
            }
            LikelihoodName::Poisson => AnyLikelihood::Poisson(Poisson),
            LikelihoodName::Binomial => AnyLikelihood::Binomial(Binomial::default()),
            LikelihoodName::Gamma => AnyLikelihood::Gamma(Gamma::default()),
            LikelihoodName::StudentT => AnyLikelihood::StudentT(StudentT::default()),
        };
        Some(match self.exposure {
            Some(_) => AnyLikelihood::Exposed(Box::new(Exposed::new(likelihood))),
            None => likelihood,
        })
    }
}
