//! Rows of correlated outputs that make a full table.

use faer::{Mat, MatRef};
use gp_kernels::Points;
use gp_linalg::rows::select_rows;

use crate::inference::Task;
use crate::observation::Cells;

/// Which row holds each cell, for one output after another.
#[derive(Clone, Debug)]
pub(super) struct Table {
    rows: Vec<usize>,
    pub outputs: usize,
}

impl Table {
    /// The task's table, if its covariance is B ⊗ C + D ⊗ I.
    pub fn of(task: Task<'_>) -> Option<Self> {
        let x = task.x;
        if !(task.kernel.reads_outputs() && task.noise.is_uniform() && task.has_noise()) {
            return None;
        }
        let cells = Cells::new(x, 1 + task.noise.others.len(), true);
        let each = cells.rows();
        let is_like_first = |rows: &Vec<usize>| {
            rows.len() == each[0].len()
                && rows
                    .iter()
                    .zip(&each[0])
                    .all(|(&own, &first)| cells.x.row(own) == cells.x.row(first))
        };
        // A white term belongs to one row, and so is not shared between outputs.
        let points = Points::new(task.kernel, x.subrows(0, x.nrows().min(1))).ok()?;
        let is_product = points.terms().len() == 1 && points.white_variances() == [0.0];
        (is_product && each.len() > 1 && each.iter().all(is_like_first))
            .then(|| Self { outputs: each.len(), rows: each.concat() })
    }

    pub fn inputs(&self) -> usize {
        self.rows.len() / self.outputs
    }

    /// The rows of the output, and then of the input, that the cell in this `row` has.
    pub fn cross_at(&self, row: usize) -> [Vec<usize>; 2] {
        let place = self.rows.iter().position(|&own| own == row).unwrap_or(0);
        let of_output = self.rows.chunks(self.inputs()).nth(place / self.inputs());
        let of_input = self.rows.iter().skip(place % self.inputs()).step_by(self.inputs());
        [of_output.unwrap_or_default().to_vec(), of_input.copied().collect()]
    }

    /// The rows of `values`, in the table's order.
    pub fn gather(&self, values: MatRef<'_, f64>) -> Mat<f64> {
        select_rows(values, &self.rows)
    }

    /// The reverse of that.
    pub fn scatter(&self, values: MatRef<'_, f64>) -> Mat<f64> {
        let mut places = vec![0; self.rows.len()];
        self.rows.iter().enumerate().for_each(|(place, &row)| places[row] = place);
        select_rows(values, &places)
    }
}
