use faer::{Mat, MatRef};
use gp_kernels::params::{Entry, EntryMut, Walk};
use gp_kernels::{KernelError, Parameters, Points, mean_and_spread};
use gp_linalg::PivotedCholesky;
use serde::{Deserialize, Serialize};

use crate::GpError;
use crate::data::Data;
use crate::error::require;
use crate::model::Model;
use crate::solver::Gram;

/// The most rows that inducing points are chosen among.
const CANDIDATE_ROWS: usize = 20_000;

/// The inducing points of a sparse or a variational model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sparse {
    /// The most that are chosen, each where the others leave the largest variance. Fewer are taken
    /// if they already explain everything. Default: 512.
    pub inducing: usize,
    /// Whether training moves them. Default: false.
    pub learn: bool,
}

impl Default for Sparse {
    fn default() -> Self {
        Self { inducing: 512, learn: false }
    }
}

/// The points themselves. The optimiser sees them in units of each column's spread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct InducingPoints {
    /// Point after point.
    standardised: Vec<f64>,
    /// Each column's centre and spread.
    frame: Vec<(f64, f64)>,
    pub learn: bool,
    /// Whether the user placed them, so that training must not choose others.
    pub given: bool,
}

impl InducingPoints {
    pub fn new(z: MatRef<'_, f64>, given: bool) -> Self {
        let moments = z.col_iter().map(mean_and_spread);
        let frame: Vec<(f64, f64)> = moments
            .map(|(centre, spread)| (centre, if spread > 0.0 { spread } else { 1.0 }))
            .collect();
        let rows = z.row_iter().flat_map(|row| {
            row.iter().zip(&frame).map(|(z, (centre, spread))| (z - centre) / spread)
        });
        Self { standardised: rows.collect(), frame, learn: false, given }
    }

    /// A row for each point, in the data's units.
    pub fn matrix(&self) -> Result<Mat<f64>, GpError> {
        let columns = self.frame.len();
        let count = self.standardised.len().checked_div(columns).unwrap_or(0);
        require(count > 0, "there must be at least one inducing point")?;
        KernelError::check_size(
            "entries of the inducing points",
            count * columns,
            self.standardised.len(),
        )?;
        Ok(Mat::from_fn(count, columns, |i, k| {
            self.frame[k].0 + self.frame[k].1 * self.standardised[i * columns + k]
        }))
    }

    /// Adds a gradient by [`Self::matrix`] to one in this type's own layout.
    pub fn pull_back(&self, by_points: MatRef<'_, f64>, gradient: &mut [f64]) {
        let entries = by_points
            .row_iter()
            .flat_map(|row| row.iter().zip(&self.frame).map(|(slope, (_, spread))| slope * spread));
        gradient.iter_mut().zip(entries).for_each(|(sum, slope)| *sum += slope);
    }
}

impl Parameters for InducingPoints {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        walk.entry(Entry::Block { values: &self.standardised, fixed: !self.learn, decays: false });
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        visit(EntryMut::Block { values: &mut self.standardised, fixed: !self.learn });
    }
}

impl Model<'_> {
    /// Chooses the inducing points for the kernel as it now is, unless the user gave them.
    pub(crate) fn place_inducing(&mut self, data: &Data, settings: Sparse) -> Result<(), GpError> {
        require(settings.inducing > 0, "there must be at least one inducing point")?;
        if !self.inducing.as_ref().is_some_and(|points| points.given) {
            let sample = data.sample(CANDIDATE_ROWS.max(settings.inducing), self.seed);
            self.check_memory(
                "choosing the inducing points",
                sample.rows() as f64 * settings.inducing.min(sample.rows()) as f64,
            )?;
            let points = Points::new(&self.kernel, sample.x.as_ref())?;
            let negligible = 1e-12 * points.diagonal().iter().sum::<f64>();
            let pivots =
                PivotedCholesky::greedy(&Gram(&points), settings.inducing, negligible)?.pivots;
            self.inducing = Some(InducingPoints::new(
                sample.select(if pivots.is_empty() { &[0] } else { &pivots }).x.as_ref(),
                false,
            ));
        }
        self.inducing.iter_mut().for_each(|points| points.learn = settings.learn);
        Ok(())
    }

    /// The same, but points that are already there stay.
    pub(crate) fn ensure_inducing(&mut self, data: &Data) -> Result<(), GpError> {
        match self.solver {
            crate::Solver::Sparse(settings)
                if self.inducing.as_ref().is_none_or(|points| points.given) =>
            {
                self.place_inducing(data, settings)
            }
            _ => Ok(()),
        }
    }

    /// The same for data that has grown, which the old points may not cover. Learned ones stay.
    pub(crate) fn renew_inducing(&mut self, data: &Data) -> Result<(), GpError> {
        match self.solver {
            crate::Solver::Sparse(settings) if !settings.learn => {
                self.place_inducing(data, settings)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn inducing_matrix(&self) -> Result<Mat<f64>, GpError> {
        self.inducing.as_ref().ok_or(GpError::Setting("the model has no inducing points"))?.matrix()
    }
}
