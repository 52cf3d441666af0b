use faer::{Accum, Mat, MatMut, MatRef};

use crate::threads::work;
use crate::vector::{columns, dot};
use crate::{LinalgError, Threads};

/// A symmetric matrix that is known only by its products.
///
/// Matrices are operators, and [`operator`] makes one of a closure.
pub trait Operator {
    /// The number of rows, which is also the number of columns.
    fn size(&self) -> usize;

    /// Overwrites `out` with A · v. Both have [`Self::size`] rows, and any number of columns.
    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>);

    /// [`Self::apply`] in a cheaper way that has fewer digits, such as in float32. It returns `false`, and writes
    /// nothing, if it has none.
    ///
    /// Conjugate gradients measure its error, use it where they can afford that, and confirm the result with an exact
    /// product.
    fn apply_roughly(&self, _out: MatMut<'_, f64>, _v: MatRef<'_, f64>) -> bool {
        false
    }

    /// The number of columns, for the few types that could fail to be square.
    fn columns(&self) -> usize {
        self.size()
    }

    /// Whether the caller has asked to stop. The iterations ask after each product, which may then
    /// be left unfinished, and end with [`LinalgError::Interrupted`].
    fn is_interrupted(&self) -> bool {
        false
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

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        let stored = if self.row_stride() == 1 { *self } else { self.transpose() };
        if v.ncols() <= THIN.min(self.nrows() / 8) {
            thin_product(stored, out, v);
        } else {
            Threads::all().multiply(out, Accum::Replace, stored, v, 1.0);
        }
    }

    fn columns(&self) -> usize {
        self.ncols()
    }
}

/// With so few columns, reading the matrix is most of a product's cost.
const THIN: usize = 96;

/// By symmetry this is (vᵀA)ᵀ, which reads A once, in the order that it is stored.
fn thin_product(matrix: MatRef<'_, f64>, mut out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
    const RUN: usize = 32;
    let n = matrix.nrows();
    assert_eq!(v.nrows(), n, "the vectors have another length than the matrix");
    if let (Some(matrix), 1) = (matrix.try_as_col_major(), v.ncols()) {
        let v = v.to_owned();
        let mut product = vec![0.0; n];
        Threads::all().in_turn(work([n, n]), product.chunks_mut(RUN).enumerate(), |(run, part)| {
            for (entry, j) in part.iter_mut().zip(run * RUN..) {
                *entry = dot(matrix.col(j).as_slice(), v.col_as_slice(0));
            }
        });
        return out.copy_from(columns(&product, n));
    }
    let rows = v.transpose().to_owned();
    let mut product = Mat::zeros(v.ncols(), n);
    Threads::all().multiply(product.as_mut(), Accum::Replace, rows.as_ref(), matrix, 1.0);
    out.copy_from(product.transpose());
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
pub(crate) fn checked_size(operator: &dyn Operator) -> Result<usize, LinalgError> {
    crate::error::check_size("columns of the operator", operator.size(), operator.columns())?;
    crate::error::check_positive("size", operator.size() as f64)?;
    Ok(operator.size())
}

pub(crate) fn check_interrupted(operator: &dyn Operator) -> Result<(), LinalgError> {
    if operator.is_interrupted() { Err(LinalgError::Interrupted) } else { Ok(()) }
}
