use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::error::{check_positive, check_vectors, finite};
use crate::operator::checked_size;
use crate::vector::{add_scaled, columns, columns_mut, dot};
use crate::{LinalgError, Operator};

/// Conjugate gradients for a positive definite operator, on many right-hand sides at once.
///
/// The columns share each product and nothing else: each has its own step sizes, leaves the batch
/// when it is done, and is accepted only on its true residual.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cg {
    /// The relative residual |b − A x| / |b| that every column must reach. Default: 1e-8.
    pub tolerance: f64,
    /// Running past this is an error. Default: 10,000.
    pub max_iterations: usize,
}

impl Default for Cg {
    fn default() -> Self {
        Self { tolerance: 1e-8, max_iterations: 10_000 }
    }
}

/// The result of [`Cg::solve`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution {
    /// A⁻¹ b, a column for each right-hand side.
    pub x: Mat<f64>,
    /// The iterations that the slowest column took.
    pub iterations: usize,
    /// The largest true relative residual among the columns.
    pub residual: f64,
    /// Σ bᵀA⁻¹b over the columns, as bᵀx + xᵀ(b − A x). Its error is the square of the solution's.
    pub quadratic: f64,
}

impl Cg {
    /// Solves A x = b.
    pub fn solve(
        &self,
        operator: &dyn Operator,
        b: MatRef<'_, f64>,
    ) -> Result<Solution, LinalgError> {
        check_positive("tolerance", self.tolerance)?;
        check_vectors("the right-hand side", checked_size(operator)?, b)?;
        let mut batch = Batch::new(operator, b);
        let mut iterations = 0;
        loop {
            batch.retire(|column| column.residual <= self.tolerance);
            if !batch.active.is_empty() && iterations < self.max_iterations {
                batch.step()?;
                iterations += 1;
                continue;
            }
            let progressing = batch.restart_from_true_residuals(self.tolerance)?;
            let residual =
                batch.columns.iter().fold(0.0, |worst: f64, column| worst.max(column.residual));
            if residual <= self.tolerance {
                let quadratic = batch
                    .columns
                    .iter()
                    .map(|column| column.scale.powi(2) * column.quadratic)
                    .sum();
                return Ok(Solution { x: batch.into_solution(), iterations, residual, quadratic });
            }
            if !progressing || iterations == self.max_iterations {
                let what = "the relative residual of conjugate gradients";
                return Err(LinalgError::NotConverged {
                    what,
                    iterations,
                    reached: residual,
                    wanted: self.tolerance,
                });
            }
        }
    }
}

/// One right-hand side, scaled to unit length so that nothing overflows.
struct Column {
    scale: f64,
    residual: f64,
    /// The true residual when it was last measured.
    verified: f64,
    /// rᵀr at the previous step, or zero before a first step.
    previous: f64,
    quadratic: f64,
}

struct Batch<'a> {
    operator: &'a dyn Operator,
    b: MatRef<'a, f64>,
    columns: Vec<Column>,
    x: Mat<f64>,
    /// The columns still iterating. The three buffers below hold only these, in this order.
    active: Vec<usize>,
    residuals: Vec<f64>,
    directions: Vec<f64>,
    products: Vec<f64>,
}

impl<'a> Batch<'a> {
    fn new(operator: &'a dyn Operator, b: MatRef<'a, f64>) -> Self {
        let column = |scale: f64| {
            let residual = if scale > 0.0 { 1.0 } else { 0.0 };
            Column { scale, residual, verified: residual, previous: 0.0, quadratic: 0.0 }
        };
        let columns: Vec<Column> = b.col_iter().map(|b| column(b.norm_l2())).collect();
        let active: Vec<usize> = (0..b.ncols()).filter(|&c| columns[c].scale > 0.0).collect();
        let unit = |&c: &usize| {
            std::iter::zip(b.col(c).iter(), std::iter::repeat(columns[c].scale))
                .map(|(b, scale)| b / scale)
        };
        let residuals: Vec<f64> = active.iter().flat_map(unit).collect();
        let (directions, products) = (vec![0.0; residuals.len()], vec![0.0; residuals.len()]);
        Self {
            operator,
            b,
            columns,
            x: Mat::zeros(b.nrows(), b.ncols()),
            active,
            residuals,
            directions,
            products,
        }
    }

    /// Drops the columns that are done from the batch.
    fn retire(&mut self, done: impl Fn(&Column) -> bool) {
        let n = self.b.nrows();
        for slot in (0..self.active.len()).rev() {
            if done(&self.columns[self.active[slot]]) {
                self.active.swap_remove(slot);
                for buffer in [&mut self.residuals, &mut self.directions, &mut self.products] {
                    buffer.copy_within(self.active.len() * n.., slot * n);
                    buffer.truncate(self.active.len() * n);
                }
            }
        }
    }

    fn step(&mut self) -> Result<(), LinalgError> {
        let n = self.b.nrows();
        for (slot, &c) in self.active.iter().enumerate() {
            let (column, residual) = (&mut self.columns[c], &self.residuals[slot * n..][..n]);
            let current = dot(residual, residual);
            let beta = if column.previous > 0.0 { current / column.previous } else { 0.0 };
            self.directions[slot * n..][..n]
                .iter_mut()
                .zip(residual)
                .for_each(|(p, r)| *p = r + beta * *p);
            column.previous = current;
        }
        self.operator.apply(columns_mut(&mut self.products, n), columns(&self.directions, n));
        for (slot, &c) in self.active.iter().enumerate() {
            let (direction, product) =
                (&self.directions[slot * n..][..n], &self.products[slot * n..][..n]);
            let curvature = finite("the operator's product", dot(direction, product))?;
            if curvature <= 0.0 {
                return Err(LinalgError::NotPositiveDefinite {
                    at_most: curvature / dot(direction, direction),
                });
            }
            let (column, residual) = (&mut self.columns[c], &mut self.residuals[slot * n..][..n]);
            let alpha = column.previous / curvature;
            add_scaled(self.x.col_as_slice_mut(c), alpha, direction);
            add_scaled(residual, -alpha, product);
            column.residual = dot(residual, residual).sqrt();
        }
        Ok(())
    }

    /// The recurrence's residual drifts from the true one. This measures the true one, restarts
    /// the columns that miss the tolerance, and says whether those gained since their last restart.
    fn restart_from_true_residuals(&mut self, tolerance: f64) -> Result<bool, LinalgError> {
        let n = self.b.nrows();
        let mut products = Mat::zeros(n, self.b.ncols());
        self.operator.apply(products.as_mut(), self.x.as_ref());
        self.active.clear();
        self.residuals.clear();
        let mut progressing = true;
        for (c, column) in
            self.columns.iter_mut().enumerate().filter(|(_, column)| column.scale > 0.0)
        {
            let (x, residual) = (self.x.col_as_slice(c), products.col_as_slice_mut(c));
            let energy = dot(x, residual);
            residual
                .iter_mut()
                .zip(self.b.col(c).iter())
                .for_each(|(r, b)| *r = b / column.scale - *r);
            column.quadratic = energy + 2.0 * dot(x, residual);
            column.residual = finite("the residual", dot(residual, residual).sqrt())?;
            if column.residual > tolerance {
                progressing &= column.residual < 0.5 * column.verified;
                (column.verified, column.previous) = (column.residual, 0.0);
                self.active.push(c);
                self.residuals.extend_from_slice(residual);
            }
        }
        self.directions.resize(self.residuals.len(), 0.0);
        self.products.resize(self.residuals.len(), 0.0);
        Ok(progressing)
    }

    fn into_solution(mut self) -> Mat<f64> {
        for (c, column) in self.columns.iter().enumerate() {
            crate::vector::scale(self.x.col_as_slice_mut(c), column.scale);
        }
        self.x
    }
}
