use faer::Mat;
use gp_kernels::Points;
use gp_linalg::{LanczosDensity, Probes, Steps};

use crate::GpError;
use crate::error::require;
use crate::model::Model;

/// The Lanczos solver's settings, fitted to the memory budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LanczosPlan {
    pub probes: usize,
    steps: Steps,
    stores_matrix: bool,
}

impl LanczosPlan {
    pub(super) fn new(
        model: &Model<'_>,
        rows: usize,
        probes: usize,
        steps: Steps,
    ) -> Result<Self, GpError> {
        require(probes >= 2, "Lanczos needs at least 2 probes, to give a standard error")?;
        // Each step keeps a vector and its adjoint for every probe.
        let each_step = 2.0 * rows as f64 * probes as f64;
        let matrix = (rows as f64).powi(2);
        let least = each_step
            * if let Steps::Fixed(steps) = steps { steps.clamp(1, rows) } else { 8 } as f64;
        model.check_memory("the Lanczos solver", least)?;
        let budget = model.memory as f64 / 8.0;
        // Storing must not take much of the room for further steps.
        let stores_matrix = matrix <= least.min(0.1 * (budget - least));
        let room = (budget - if stores_matrix { matrix } else { 0.0 }) / each_step;
        let steps = match steps {
            Steps::Adaptive { most } => Steps::Adaptive { most: most.min(room as usize) },
            fixed => fixed,
        };
        Ok(Self { probes, steps, stores_matrix })
    }

    /// The estimator and its probes, which are the same for training and for conditioning.
    pub fn estimator(self, model: &Model<'_>, rows: usize) -> (LanczosDensity, Mat<f64>) {
        let probes = Probes::Signs.draw(rows, self.probes, &mut model.rng(0));
        (LanczosDensity::default().with_steps(self.steps), probes)
    }

    /// The whole covariance, if it is to be stored. It then adds little to the memory, and spares
    /// each product the kernel.
    pub fn stored(self, points: &Points, noise: &[f64]) -> Result<Option<Mat<f64>>, GpError> {
        let fill = || {
            let mut matrix = points.covariance_with(points)?;
            noise.iter().enumerate().for_each(|(i, noise)| matrix[(i, i)] += noise);
            Ok(matrix)
        };
        self.stores_matrix.then(fill).transpose()
    }
}
