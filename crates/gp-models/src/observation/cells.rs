//! The two layouts of several targets. In *wide* form each target is a column of values. In *long* form, which
//! correlated outputs take, there is one column, and the last input says which target each row is of.

use faer::{ColRef, Mat, MatMut, MatRef};
use gp_kernels::KernelError;
use gp_linalg::rows::select_rows;

use crate::data::check_present;
use crate::error::GpError;

/// Says which target each entry of a matrix of values belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    /// The inputs, without the column of targets' numbers.
    pub x: MatRef<'a, f64>,
    outputs: Option<ColRef<'a, f64>>,
    pub targets: usize,
}

impl<'a> Cells<'a> {
    pub fn new(x: MatRef<'a, f64>, targets: usize, is_long: bool) -> Self {
        let inputs = x.ncols().saturating_sub(usize::from(is_long));
        Self { x: x.subcols(0, inputs), outputs: is_long.then(|| x.col(inputs)), targets }
    }

    /// How many columns the values have.
    pub fn columns(self) -> usize {
        if self.outputs.is_some() { 1 } else { self.targets }
    }

    pub fn target(self, row: usize, column: usize) -> usize {
        // An inducing point's number has been through a change of units.
        self.outputs.map_or(column, |outputs| ((outputs[row] + 0.5) as usize).min(self.targets - 1))
    }

    /// Hands `change` each of the `values`, after its target and its row.
    #[inline]
    pub fn for_each(self, values: MatMut<'_, f64>, mut change: impl FnMut(usize, usize, &mut f64)) {
        for (column, values) in values.col_iter_mut().enumerate() {
            let values = values.iter_mut().enumerate();
            match self.outputs {
                Some(_) => values.for_each(|(row, value)| change(self.target(row, 0), row, value)),
                None => values.for_each(|(row, value)| change(column, row, value)),
            }
        }
    }

    /// For each target, the sum of `term` over its cells, each given by its row and its column.
    pub fn sums(self, term: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let rows = 0..self.x.nrows();
        if self.outputs.is_none() {
            return (0..self.targets).map(|j| rows.clone().map(|i| term(i, j)).sum()).collect();
        }
        let mut sums = vec![0.0; self.targets];
        rows.for_each(|row| sums[self.target(row, 0)] += term(row, 0));
        sums
    }

    /// What `look` makes of each target's inputs and `values`.
    pub fn map<T>(
        self,
        values: MatRef<'_, f64>,
        mut look: impl FnMut(MatRef<'_, f64>, ColRef<'_, f64>) -> T,
    ) -> Vec<T> {
        if self.outputs.is_none() {
            return values.col_iter().map(|column| look(self.x, column)).collect();
        }
        let of = |rows: Vec<usize>| {
            look(select_rows(self.x, &rows).as_ref(), select_rows(values, &rows).col(0))
        };
        self.rows().into_iter().map(of).collect()
    }

    /// In long form, each target's rows.
    pub fn rows(self) -> Vec<Vec<usize>> {
        let mut rows = vec![Vec::new(); self.targets];
        (0..self.x.nrows()).for_each(|row| rows[self.target(row, 0)].push(row));
        rows
    }
}

/// The inputs of these cells, each a row of `x` and a target, in long form.
fn long_inputs(x: MatRef<'_, f64>, cells: &[(usize, usize)]) -> Mat<f64> {
    Mat::from_fn(cells.len(), x.ncols() + 1, |i, k| {
        let (row, target) = cells[i];
        if k < x.ncols() { x[(row, k)] } else { target as f64 }
    })
}

/// Every cell of a table with this shape, target after target.
fn every_cell((rows, targets): (usize, usize)) -> impl Iterator<Item = (usize, usize)> {
    (0..targets).flat_map(move |target| (0..rows).map(move |row| (row, target)))
}

/// The rows of `x` in long form, for one target after another.
pub(crate) fn every_output(x: MatRef<'_, f64>, targets: usize) -> Mat<f64> {
    long_inputs(x, &every_cell((x.nrows(), targets)).collect::<Vec<_>>())
}

/// The inputs and the values of the cells of `y` that are not missing, in long form.
pub(crate) fn lengthen(x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<[Mat<f64>; 2], GpError> {
    KernelError::check_size("rows of y, to match x", x.nrows(), y.nrows())?;
    KernelError::check_finite("x", x)?;
    check_present(y)?;
    if x.ncols() == 0 {
        return Err(GpError::Empty { what: "x", rows: x.nrows(), columns: 0 });
    }
    let cells: Vec<_> = every_cell(y.shape()).filter(|&cell| !y[cell].is_nan()).collect();
    Ok([long_inputs(x, &cells), Mat::from_fn(cells.len(), 1, |i, _| y[cells[i]])])
}
