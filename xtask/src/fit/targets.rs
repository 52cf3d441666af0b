//! The options that say what kind of target it is.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use gp_models::likelihood::AnyLikelihood;
use gp_models::prelude::*;

use crate::table::{Schema, Target};

#[derive(clap::Args)]
#[group(id = "targets")]
pub struct Options {
    /// What kind of target it is [default: gaussian]
    #[arg(long)]
    likelihood: Option<LikelihoodName>,
    /// The time, area or population that each row's count or amount covers
    #[arg(long, value_name = "COL", conflicts_with = "trials")]
    exposure: Option<String>,
    /// The number of trials in each row; it implies --likelihood binomial
    #[arg(long, value_name = "COL")]
    trials: Option<String>,
    /// Whether Gaussian noise may change with the input [default: constant, or chosen]
    #[arg(long)]
    noise: Option<NoiseName>,
    /// Model a transform of the target; results stay in its own units [default: none, or chosen]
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
        let implied = self.trials.as_ref().map(|_| LikelihoodName::Binomial);
        self.likelihood.or(implied).unwrap_or(LikelihoodName::Gaussian)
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

    /// If the user gave one.
    pub fn noise(&self) -> Option<Noise> {
        self.noise.map(|name| match name {
            NoiseName::Constant => Noise::learned(),
            NoiseName::Varying => Noise::varying(),
        })
    }

    /// If the user gave one, or asked for none.
    pub fn transform(&self) -> Option<Option<TargetTransform>> {
        self.transform.map(|name| match name {
            TransformName::None => None,
            TransformName::Log => Some(TargetTransform::log()),
            TransformName::Power => Some(TargetTransform::power()),
        })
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
