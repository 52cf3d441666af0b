//! The noise at new points.

use faer::{MatMut, MatRef};
use gp_kernels::{Kernel, KernelError};
use rayon::prelude::*;

use super::{Posterior, State};
use crate::data::{AsMatrix, sample_rows};
use crate::error::GpError;
use crate::model::Model;
use crate::nearby::Nearby;

/// A new point takes the mean variance of one of these numbers of rows: few where the noise follows the input,
/// and many where it differs from row to row.
const COUNTS: [usize; 6] = [1, 2, 4, 8, 16, 32];

/// The number is the one that best predicts this many rows' noise from their neighbours'.
const TRIED_ROWS: usize = 256;

/// Noise that is known at some rows, as a function of the input.
#[derive(Clone, Debug)]
pub(crate) struct KnownNoise {
    nearby: Nearby,
    variances: Vec<f64>,
    count: usize,
}

impl KnownNoise {
    fn new(x: MatRef<'_, f64>, variances: Vec<f64>) -> Result<Self, GpError> {
        KernelError::check_size("rows of the known noise", x.nrows(), variances.len())?;
        let this = Self { nearby: Nearby::new(x)?, variances, count: 1 };
        // Rows without noise would otherwise decide alone.
        let least = 1e-3 * this.mean(&(0..x.nrows()).collect::<Vec<_>>()) + f64::MIN_POSITIVE;
        let mut losses = [0.0; COUNTS.len()];
        for row in sample_rows(x.nrows(), TRIED_ROWS, 0) {
            let mut others = this.nearby.rows(x.row(row), 1 + COUNTS[COUNTS.len() - 1]);
            others.retain(|&other| other != row);
            for (loss, count) in losses.iter_mut().zip(COUNTS) {
                let guess = least + this.mean(&others[..count.min(others.len())]);
                *loss += guess.ln() + (least + this.variances[row]) / guess;
            }
        }
        let best = losses.into_iter().zip(COUNTS).min_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Self { count: best.map_or(1, |(_, count)| count), ..this })
    }

    fn mean(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| self.variances[row] / rows.len() as f64).sum()
    }
}

impl<K: Kernel> Posterior<K> {
    /// The standard deviation of the noise at each row of `x`, laid out as in a [`Prediction`](crate::Prediction).
    /// Under a transform it is in the transform's units.
    pub fn noise_stds(&self, x: impl AsMatrix) -> Result<Vec<f64>, GpError> {
        let x = self.inputs(x.as_matrix())?;
        let x = x.as_matrix();
        KernelError::check_finite("x", x)?;
        let observation = &self.model.0.observation;
        let variances = self.state.noise(&self.model.0, x)?;
        let mut stds: Vec<f64> = variances.into_iter().map(f64::sqrt).collect();
        stds = stds.repeat(observation.columns());
        let cells =
            MatMut::from_column_major_slice_mut(&mut stds, x.nrows(), observation.columns());
        observation.rescale(x, cells, 1);
        Ok(stds)
    }
}

impl State {
    /// The variance that each of these new points would have in the solver's problem.
    pub(super) fn noise(&self, model: &Model<'_>, x: MatRef<'_, f64>) -> Result<Vec<f64>, GpError> {
        let mut variances = vec![0.0; x.nrows()];
        model.observation.noise_variances(x, &mut variances)?;
        if model.observation.noise.takes_median {
            variances.fill(model.observation.noise.std().powi(2));
        } else if let Some(known) = self.known_noise(model)? {
            let of_row = |(row, variance): (usize, &mut f64)| {
                *variance += known.mean(&known.nearby.rows(x.row(row), known.count));
            };
            variances.par_iter_mut().enumerate().with_min_len(TRIED_ROWS).for_each(of_row);
        }
        Ok(variances)
    }

    /// Without its rows, a posterior knows the noise at its inducing points.
    fn known_noise(&self, model: &Model<'_>) -> Result<Option<&KnownNoise>, GpError> {
        let Some(stds) = &model.observation.noise.known else { return Ok(None) };
        if self.known_noise.get().is_none() {
            let variances = match self.data.rows() {
                0 => stds.iter().map(|std| std * std).collect(),
                _ => self.data.known_noise.clone(),
            };
            let known = KnownNoise::new(self.known_inputs(model, usize::MAX)?.as_ref(), variances)?;
            self.known_noise.get_or_init(|| known);
        }
        Ok(self.known_noise.get())
    }
}
