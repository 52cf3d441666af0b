use faer::{Accum, Mat, MatMut, MatRef};

use crate::Threads;
use crate::vector::dot;

/// A symmetric matrix that is known only by its products.
///
/// Matrices are operators, and [`operator`] makes one of a closure.
pub trait Operator {
    /// The number of rows, which is also the number of columns.
    fn size(&self) -> usize;

    /// Overwrites `out` with A · v. Both have [`Self::size`] rows, and any number of columns.
    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>);

    /// The number of columns, for the few types that could fail to be square.
    fn columns(&self) -> usize {
        self.size()
    }
}

/// The derivative of an operator A(θ) by its parameters.
pub trait Differentiable {
    /// The gradient by θ of Σₖ uₖᵀ A(θ) vₖ, over the columns of `u` and `v`. That is the pullback
    /// of the weight matrix W = U Vᵀ; no matrix ∂A/∂θ needs to be formed.
    fn pullback(&mut self, u: MatRef<'_, f64>, v: MatRef<'_, f64>) -> Vec<f64>;

    /// The pullback of each pair. Override it where they can share one pass over the matrix.
    fn pullbacks(&mut self, pairs: &[(MatRef<'_, f64>, MatRef<'_, f64>)]) -> Vec<Vec<f64>> {
        pairs.iter().map(|&(u, v)| self.pullback(u, v)).collect()
    }
}

impl Operator for MatRef<'_, f64> {
    fn size(&self) -> usize {
        self.nrows()
    }

    fn apply(&self, mut out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        const RUN: usize = 32;
        // By symmetry, one vector's product can read the matrix in the order that it is stored.
        let stored = self.try_as_col_major().or(self.transpose().try_as_col_major());
        match (stored, v.try_as_col_major(), out.as_mut().try_as_col_major_mut()) {
            (Some(matrix), Some(v), Some(out))
                if v.shape() == (self.ncols(), 1) && self.nrows() == self.ncols() =>
            {
                let runs = out.col_mut(0).as_slice_mut().chunks_mut(RUN).enumerate();
                Threads::all().in_turn(self.nrows().pow(2), runs, |(run, out)| {
                    for (entry, j) in out.iter_mut().zip(run * RUN..) {
                        *entry = dot(matrix.col(j).as_slice(), v.col(0).as_slice());
                    }
                });
            }
            _ => Threads::all().multiply(out, Accum::Replace, *self, v, 1.0),
        }
    }

    fn columns(&self) -> usize {
        self.ncols()
    }
}

impl Operator for Mat<f64> {
    fn size(&self) -> usize {
        self.nrows()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        self.as_ref().apply(out, v);
    }

    fn columns(&self) -> usize {
        self.ncols()
    }
}

/// The operator of this size whose products `apply(out, v)` writes.
///
/// ```
/// use gp_linalg::{Cg, faer::Mat, operator};
///
/// let doubling = operator(3, |mut out, v| out.copy_from(2.0 * v));
/// let solution = Cg::default().solve(&doubling, Mat::ones(3, 1).as_ref())?;
/// assert!((solution.x[(0, 0)] - 0.5).abs() < 1e-12);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
pub fn operator(size: usize, apply: impl Fn(MatMut<'_, f64>, MatRef<'_, f64>)) -> impl Operator {
    struct Closure<F>(usize, F);
    impl<F: Fn(MatMut<'_, f64>, MatRef<'_, f64>)> Operator for Closure<F> {
        fn size(&self) -> usize {
            self.0
        }

        fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
            (self.1)(out, v);
        }
    }
    Closure(size, apply)
}

/// The size of an operator that is square and not empty.
pub(crate) fn checked_size(operator: &dyn Operator) -> Result<usize, crate::LinalgError> {
    crate::error::check_size("columns of the operator", operator.size(), operator.columns())?;
    crate::error::check_positive("size", operator.size() as f64)?;
    Ok(operator.size())
}
