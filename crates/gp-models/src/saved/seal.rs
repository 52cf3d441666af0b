use faer::MatRef;
use gp_kernels::Parameters;
use gp_linalg::rows::select_rows;
use serde::{Deserialize, Serialize};

use super::matrix::{Matrix, to_bytes};
use super::records;
use crate::error::GpError;
use crate::inference::sparse::Distribution;
use crate::model::Model;
use crate::observation::{NoisePattern, TargetTransform};

/// What a saved model is checked against when it is loaded. How it is computed is part of the
/// format: a later version must check it as here before it migrates anything.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Seal {
    /// Of the numbers themselves, which catches a changed digit.
    checksum: u32,
    /// The covariances among a few points, and their means, which catch a change in what
    /// the numbers stand for.
    fingerprint: [Vec<f64>; 2],
}

impl Seal {
    /// Of a posterior that holds its rows, or else inducing points and summaries.
    /// `more` holds the numbers that version 2 added.
    pub fn of_rows(
        model: &Model<'_>,
        [x, y]: [&Matrix; 2],
        solution: &records::Solution,
        jitter: f64,
        more: &[f64],
    ) -> Result<Self, GpError> {
        let records::Solution { weights, site_targets, site_precisions, summaries } = solution;
        let inducing = model.inducing.as_ref().map(|points| points.matrix()).transpose()?;
        let inducing = inducing.map(|z| Matrix::new(z.as_ref())).unwrap_or_default();
        let matrices = [x, y, weights, &inducing, site_targets, site_precisions]
            .into_iter()
            .flat_map(|matrix| &matrix.values);
        let known = model.observation.noise.known.iter().flatten();
        let numbers = matrices.chain(known).chain(more).copied();
        let numbers = numbers.chain(summaries.iter().flat_map(records::Summary::numbers));
        Self::new(model, jitter, numbers, if x.values.is_empty() { &inducing } else { x }.as_ref())
    }

    /// Of a posterior that was trained on batches.
    pub fn of_distribution(
        model: &Model<'_>,
        distribution: &Distribution,
        jitter: f64,
    ) -> Result<Self, GpError> {
        let records::Distribution { means, precisions } = records::Distribution::new(distribution);
        let z = model
            .inducing
            .as_ref()
            .ok_or(GpError::Altered("it has no inducing points"))?
            .matrix()?;
        let numbers = means.values.iter().chain(precisions.iter().flatten().flatten());
        Self::new(
            model,
            jitter,
            numbers.chain(z.col_iter().flat_map(|column| column.iter())).copied(),
            z.as_ref(),
        )
    }

    fn new(
        model: &Model<'_>,
        jitter: f64,
        numbers: impl Iterator<Item = f64>,
        x: MatRef<'_, f64>,
    ) -> Result<Self, GpError> {
        let numbers = model.values().into_iter().chain([model.jitter, jitter]).chain(numbers);
        // Since version 2, a mean may be integrated out under a prior that these numbers set.
        let levels = model.observation.mean.level.iter().filter(|_| model.integrates_mean);
        let priors = levels.flat_map(|level| <[f64; 2]>::from(level.anchor_and_step()));
        // It also added these, which are no parameters.
        let pattern = model.observation.noise.pattern.iter().flat_map(NoisePattern::numbers);
        let frames = model.observation.transform.iter().flat_map(TargetTransform::numbers);
        let tails = model.observation.tails.iter().flat_map(|tails| [tails.spread, tails.reach]);
        let numbers = numbers.chain(priors).chain(pattern).chain(frames).chain(tails);
        let checksum = crc32fast::hash(&to_bytes(numbers));
        let few = select_rows(x, &[0, 1, 2, usize::MAX].map(|row| row.min(x.nrows() - 1)));
        let covariances = model.kernel().gram(few.as_ref())?;
        let means = model.observation.means(few.as_ref());
        let fingerprint =
            [covariances.as_ref(), means.transpose()].map(|matrix| Matrix::new(matrix).values);
        Ok(Self { checksum, fingerprint })
    }

    /// Compares the seal that was saved with one made from what was loaded.
    pub fn check(&self, loaded: &Self) -> Result<(), GpError> {
        if self.checksum != loaded.checksum {
            return Err(GpError::Altered(
                "its numbers do not match their checksum; if nothing has edited it, its format must keep every digit of a float",
            ));
        }
        let agree = |(saved, ours): (&Vec<f64>, &Vec<f64>)| {
            let size = saved.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
            saved.len() == ours.len()
                && saved.iter().zip(ours).all(|(saved, ours)| (saved - ours).abs() <= 1e-6 * size)
        };
        let intact = self.fingerprint.iter().zip(&loaded.fingerprint).all(agree);
        if intact {
            Ok(())
        } else {
            Err(GpError::Altered(
                "its kernel or mean no longer computes what it did when it was saved; load it as the type that it was saved from",
            ))
        }
    }
}
