use faer::{Mat, MatRef};
use gp_kernels::KernelError;
use serde::{Deserialize, Serialize};

use crate::GpError;
use crate::model::Model;

/// What a saved model is checked against when it is loaded. How it is computed is part of the
/// format: a later version must check it as here before it migrates anything.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Seal {
    /// Of the numbers themselves, which catches a changed digit.
    checksum: u32,
    /// The covariances among a few points, and their means, which catch a change in what
    /// the numbers stand for.
    fingerprint: [Vec<f64>; 2],
}

impl Seal {
    pub fn new(
        numbers: impl Iterator<Item = f64>,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<Self, GpError> {
        let mut hasher = crc32fast::Hasher::new();
        numbers.for_each(|number| hasher.update(&number.to_le_bytes()));
        let rows = [0, 1, 2, usize::MAX].map(|row| row.min(x.nrows() - 1));
        let few = Mat::from_fn(rows.len(), x.ncols(), |i, k| x[(rows[i], k)]);
        let mut means = vec![0.0; rows.len() * (model.scale.len() + 1)];
        model.add_mean(few.as_ref(), &mut means)?;
        Ok(Self {
            checksum: hasher.finalize(),
            fingerprint: [to_rows(model.kernel.gram(few.as_ref())?.as_ref()).concat(), means],
        })
    }

    /// Compares the seal that was saved with one made from what was loaded.
    pub fn check(&self, loaded: &Self) -> Result<(), GpError> {
        if self.checksum != loaded.checksum {
            return Err(GpError::Altered(
                "its numbers do not match their checksum; if you did not edit it, the reader must round-trip floats exactly",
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

    pub fn refusal<E: serde::de::Error>(error: GpError) -> E {
        E::custom(format_args!("the saved model is damaged or inconsistent: {error}"))
    }
}

pub(crate) fn to_rows(matrix: MatRef<'_, f64>) -> Vec<Vec<f64>> {
    matrix.row_iter().map(|row| row.iter().copied().collect()).collect()
}

pub(crate) fn from_rows(rows: &[Vec<f64>]) -> Result<Mat<f64>, KernelError> {
    let width = rows.first().map_or(0, Vec::len);
    rows.iter().try_for_each(|row| KernelError::check_size("values in a row", width, row.len()))?;
    Ok(Mat::from_fn(rows.len(), width, |i, j| rows[i][j]))
}
