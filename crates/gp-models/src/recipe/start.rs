//! The networks that the recipe starts from.

use faer::{Mat, MatRef};
use gp_kernels::KernelError;
use gp_nn::{Init, Mlp};
use rand::RngExt;

use super::DeepRecipe;
use crate::any::AnyKernel;
use crate::data::{Data, random_stream};
use crate::deep::{Deep, FEW_ROWS, check_weights};
use crate::error::GpError;
use crate::model::Observed;

/// Past this many columns, a narrow first layer would lose too much of them.
const FEW_COLUMNS: usize = 32;

/// Under a tighter spectral bound, a network could not bend even noisy data enough.
const TIGHTEST_BOUND: f64 = 3.0;

/// The standard deviation that the inputs are scaled to. Rows that lie densely can show sharp bends, so
/// it grows with their number along one axis. The power is a heuristic, from generated jumps.
fn steepness(rows: usize, columns: usize) -> f64 {
    (rows as f64).powf(0.25 / columns as f64)
}

/// The automatic spectral bound is never below this.
pub(super) fn least_bound(rows: usize, columns: usize) -> f64 {
    TIGHTEST_BOUND.max(2.0 * steepness(rows, columns))
}

impl<L: Observed + Clone> DeepRecipe<L> {
    /// The untrained network for data of this size.
    pub fn network(&self, rows: usize, columns: usize) -> Result<Mlp, GpError> {
        self.untrained(rows, columns, 1, 0)
    }

    /// Network number `index`, for this many latent functions.
    pub(super) fn untrained(
        &self,
        rows: usize,
        columns: usize,
        latents: usize,
        index: usize,
    ) -> Result<Mlp, GpError> {
        let automatic = match (rows <= FEW_ROWS, columns <= FEW_COLUMNS) {
            (true, true) => vec![64, 64],
            (true, false) => vec![128, 128],
            (false, _) => vec![256, 256, 64],
        };
        let hidden = self.hidden.clone().unwrap_or(automatic);
        let features = self.features.saturating_add(latents - 1);
        let widths = [&[columns], &hidden[..], &[features]].concat();
        let weights =
            widths.array_windows().map(|&[inputs, outputs]| inputs as f64 * outputs as f64);
        check_weights(&self.plain.0, weights.sum())?;
        let rng = &mut random_stream(self.plain.0.seed, index as u64);
        let mut network = Mlp::with_init(&widths, self.activation, Init::He, rng)?;
        network.bound_spectral_norms(self.spectral_bound.unwrap_or(least_bound(rows, columns)));
        Ok(if self.residual { network.with_residuals() } else { network })
    }

    /// The columns that the networks see.
    pub(super) fn network_inputs(&self, data: &Data) -> Result<Mat<f64>, GpError> {
        let Some(chosen) = &self.columns else { return Ok(data.x.clone()) };
        let columns = data.x.ncols();
        if let Some(&column) = chosen.iter().find(|&&column| column >= columns) {
            return Err(KernelError::ColumnOutOfRange { column, columns }.into());
        }
        Ok(Mat::from_fn(data.rows(), chosen.len(), |i, k| data.x[(i, chosen[k])]))
    }

    /// With zero biases, every unit would bend at the middle of the inputs. Here each unit of the first
    /// layer bends at a random row, and as sharply as the gaps between rows can show.
    pub(super) fn starting_kernel(
        &self,
        x: MatRef<'_, f64>,
        latents: usize,
        index: usize,
    ) -> Result<Deep<Mlp, AnyKernel>, GpError> {
        let (rows, columns) = x.shape();
        let mut kernel =
            Deep::new(self.untrained(rows, columns, latents, index)?, self.base.clone());
        kernel.standardise(x, steepness(rows, columns));
        let (weights, biases) = kernel.map.layers().remove(0);
        let rng = &mut random_stream(!self.plain.0.seed, index as u64);
        for (unit, bias) in biases.clone().enumerate() {
            let bend = kernel.inputs(x.subrows(rng.random_range(0..rows), 1));
            let parameters = kernel.map.parameters_mut();
            let own = parameters[weights.clone()].iter().skip(unit).step_by(biases.len());
            parameters[bias] =
                -own.zip(bend.row(0).iter()).map(|(weight, input)| weight * input).sum::<f64>();
        }
        Ok(kernel)
    }
}
