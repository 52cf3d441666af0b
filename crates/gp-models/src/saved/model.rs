//! Models and checkpoints, to and from their records.

use faer::Mat;
use gp_kernels::{Kernel, KernelError, Param};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::matrix::Matrix;
use super::records::{self, CHECKPOINT_FIELDS, GP_FIELDS, Inducing};
use super::version::{self, Version};
use crate::deep::{Checkpoint, NetworkState};
use crate::error::GpError;
use crate::inference::sparse::Distribution;
use crate::likelihood::Likelihood;
use crate::memory::Budget;
use crate::model::{GaussianNoise, Gp, Spec};
use crate::observation::{Noise, Observation};

/// Everything but the likelihood.
fn prior<K, L>(model: &Spec<(K, L)>) -> records::Gp<&K> {
    let Observation { mean, noise, transform, tails, scales, input_moments, is_long } =
        model.observation.clone();
    records::Gp {
        format_version: Version::CURRENT,
        is_correlated: is_long,
        tails,
        other_noises: noise.others.clone(),
        noise_may_vary: noise.may_vary,
        noise_takes_median: noise.takes_median,
        noise_pattern: noise.pattern.clone(),
        transform,
        mean,
        noise,
        inducing: model.inducing.clone().map(Inducing),
        scale: scales,
        jitter: model.jitter,
        solver: model.solver,
        memory: model.budget.0,
        objective: model.objective,
        seed: model.seed,
        kernel: &model.components.0,
        without_batches: model.batches.is_none(),
        integrates_mean: model.integrates_mean,
        takes_neighbours: model.takes_neighbours,
        input_moments,
    }
}

/// A model as it was read, before it is known whether it has a likelihood.
struct Prior<K>(Gp<K>, bool);

impl<'de, K: Deserialize<'de>> Deserialize<'de> for Prior<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let record: records::Gp<K> = version::read(deserializer, GP_FIELDS)?;
        let records::Gp { mut mean, noise, jitter, solver, objective, seed, .. } = record;
        // Version 1 measured x from the origin if the level was given, and noted that only at its start.
        let is_given = !mean.level.iter().all(Param::is_automatic);
        if record.format_version == Version::FIRST && is_given && mean.centre.is_empty() {
            mean.centre = vec![0.0; mean.slope.len().min(1)];
        }
        let model = Spec {
            observation: Observation {
                mean,
                noise: Noise {
                    others: record.other_noises,
                    may_vary: record.noise_may_vary,
                    pattern: record.noise_pattern,
                    takes_median: record.noise_takes_median
                        || record.format_version == Version::FIRST && noise.known.is_some(),
                    ..noise
                },
                transform: record.transform,
                tails: record.tails,
                is_long: record.is_correlated,
                scales: record.scale,
                input_moments: record.input_moments,
            },
            inducing: record.inducing.map(|points| points.0),
            jitter,
            solver,
            budget: Budget(record.memory),
            objective,
            seed,
            batches: None,
            distribution: None,
            integrates_mean: record.integrates_mean,
            takes_neighbours: record.takes_neighbours,
            priors: None,
            components: (record.kernel, GaussianNoise),
        };
        Ok(Self(Gp(model), record.without_batches))
    }
}

impl<K: Serialize> Serialize for Gp<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        prior(&self.0).serialize(serializer)
    }
}

impl<'de, K: Deserialize<'de>> Deserialize<'de> for Gp<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Prior::deserialize(deserializer)?.0)
    }
}

/// A model under a likelihood, with this distribution in place of its own.
pub(super) fn variational<'a, K: Serialize, L: Serialize>(
    model: &'a Spec<(K, L)>,
    distribution: Option<&Distribution>,
) -> impl Serialize + use<'a, K, L> {
    let training = model.batches.unwrap_or_default();
    records::VariationalGp {
        prior: prior(model),
        likelihood: &model.components.1,
        training,
        belief: distribution.map(records::Distribution::new),
    }
}

impl<K: Serialize, L: Likelihood + Serialize> Serialize for Gp<K, L> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        variational(&self.0, self.0.distribution.as_ref()).serialize(serializer)
    }
}

impl<'de, K: Kernel + Deserialize<'de>, L: Likelihood + Deserialize<'de>> Deserialize<'de>
    for Gp<K, L>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let record = records::VariationalGp::<Prior<K>, L>::deserialize(deserializer)?;
        let Prior(prior, without_batches) = record.prior;
        let mut model = prior.with_likelihood(record.likelihood);
        model.0.batches = (!without_batches).then_some(record.training);
        model.0.distribution =
            record.belief.map(|belief| belief.restore()).transpose().map_err(D::Error::custom)?;
        Ok(model)
    }
}

impl records::Distribution {
    pub(super) fn new(distribution: &Distribution) -> Self {
        let lower = |matrix: &Mat<f64>| {
            matrix
                .row_iter()
                .zip(1..)
                .map(|(row, width)| row.iter().take(width).copied().collect())
                .collect()
        };
        Self {
            means: Matrix::new(distribution.means.as_ref()),
            precisions: distribution.precisions.iter().map(lower).collect(),
        }
    }

    fn restore(&self) -> Result<Distribution, GpError> {
        let lower = |rows: &Vec<Vec<f64>>| {
            for (row, width) in rows.iter().zip(1..) {
                KernelError::check_size("values in a precision's row", width, row.len())?;
            }
            Ok(Mat::from_fn(rows.len(), rows.len(), |i, j| rows[i].get(j).copied().unwrap_or(0.0)))
        };
        let precisions = self.precisions.iter().map(lower).collect::<Result<_, GpError>>()?;
        Distribution::new(self.means.as_ref().to_owned(), precisions)
    }
}

impl Serialize for Checkpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { checksum, networks, history, error, best } = self.clone();
        let network = |NetworkState { free, rule, average, best }| records::Network {
            free,
            rule,
            average,
            best,
        };
        records::Checkpoint {
            format_version: Version::CURRENT,
            checksum,
            free: Vec::new(),
            rule: None,
            history,
            error,
            best: best.map(|(score, step)| (score, step, Vec::new())),
            networks: networks.into_iter().map(network).collect(),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Checkpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let records::Checkpoint { checksum, free, rule, history, error, best, networks, .. } =
            version::read(deserializer, CHECKPOINT_FIELDS)?;
        let (best, at_best) = best.map(|(score, step, free)| ((score, step), free)).unzip();
        // Version 1 had one network, and no average of its weights.
        let first = rule.map(|rule| NetworkState {
            free,
            rule,
            average: Vec::new(),
            best: at_best.unwrap_or_default(),
        });
        let network = |records::Network { free, rule, average, best }| NetworkState {
            free,
            rule,
            average,
            best,
        };
        let networks = first.into_iter().chain(networks.into_iter().map(network)).collect();
        Ok(Self { checksum, networks, history, error, best })
    }
}
