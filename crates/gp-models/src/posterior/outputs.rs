//! What a posterior of correlated outputs does differently.

use faer::{Mat, MatRef};
use gp_kernels::{Kernel, KernelError, Points};

use super::{Posterior, State};
use crate::data::{AsMatrix, check_columns};
use crate::error::GpError;
use crate::model::Model;
use crate::observation::{Observation, every_output};

/// The user's points, as the model's kernel takes them.
pub(super) enum Inputs<'a> {
    AsGiven(MatRef<'a, f64>),
    EveryOutput(Mat<f64>),
}

impl<'a> Inputs<'a> {
    /// For a kernel that takes this many `columns`.
    pub fn new(
        observation: &Observation,
        columns: usize,
        x: MatRef<'a, f64>,
    ) -> Result<Self, KernelError> {
        check_columns(columns - usize::from(observation.is_long), x)?;
        Ok(match observation.is_long {
            true => Self::EveryOutput(every_output(x, observation.targets())),
            false => Self::AsGiven(x),
        })
    }
}

impl AsMatrix for Inputs<'_> {
    fn as_matrix(&self) -> MatRef<'_, f64> {
        match self {
            Self::AsGiven(x) => *x,
            Self::EveryOutput(x) => x.as_ref(),
        }
    }
}

impl<K, L> Posterior<K, L> {
    pub(super) fn inputs<'a>(&self, x: MatRef<'a, f64>) -> Result<Inputs<'a>, KernelError> {
        Inputs::new(&self.model.0.observation, self.state.data.x.ncols(), x)
    }
}

impl<K: Kernel> Posterior<K> {
    /// For each term of the kernel, the prior covariance between [correlated outputs](crate::Gp::with_correlated_outputs),
    /// in their own units. A term whose variance changes with the input is averaged over some training rows. Other
    /// models have none.
    pub fn output_covariances(&self) -> Result<Vec<Mat<f64>>, GpError> {
        self.state.output_covariances(&self.model.0)
    }
}

impl State {
    pub(super) fn output_covariances(&self, model: &Model<'_>) -> Result<Vec<Mat<f64>>, GpError> {
        const AVERAGED_ROWS: usize = 16;
        let observation = &model.observation;
        if !observation.is_long {
            return Ok(Vec::new());
        }
        let known = self.known_inputs(model, usize::MAX)?;
        let inputs = observation.cells(known.as_ref()).x;
        let rows = (0..inputs.nrows()).step_by(inputs.nrows().div_ceil(AVERAGED_ROWS));
        let weight = (rows.len() as f64).recip();
        let outputs = observation.targets();
        let mut covariances = Vec::new();
        for row in rows {
            let x = every_output(inputs.subrows(row, 1), outputs);
            let terms = Points::new(model.kernel(), x.as_ref())?.terms();
            covariances.resize(terms.len(), Mat::zeros(outputs, outputs));
            for (sum, term) in covariances.iter_mut().zip(&terms) {
                let mut own = term.covariance_with(term)?;
                observation.rescale_covariance(x.as_ref(), &mut own);
                *sum += weight * own;
            }
        }
        Ok(covariances)
    }
}
