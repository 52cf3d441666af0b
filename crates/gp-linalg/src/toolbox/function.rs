use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use rand::Rng;

use crate::error::{check_positive, check_vectors};
use crate::krylov::checkpoints;
use crate::vector::columns;
use crate::{Lanczos, LinalgError, Operator, Probes};

/// f(A) · v by Lanczos, as |v| Q f(T) e₁, for each column of v.
///
/// ```
/// use gp_linalg::{MatrixFunction, faer::mat};
///
/// let (matrix, v) = (mat![[5.0, 4.0], [4.0, 5.0]], mat![[1.0], [0.0]]);
/// let root = MatrixFunction::default().sqrt(&matrix, v.as_ref())?;
/// assert!((root - mat![[2.0], [1.0]]).norm_max() < 1e-12);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MatrixFunction {
    /// It stops when the last third of the steps changed every column by less than this, relative
    /// to its length. Default: 1e-8.
    pub tolerance: f64,
    /// Needing more is an error. Each step keeps a vector for each column. Default: 2,000.
    pub max_steps: usize,
}

impl Default for MatrixFunction {
    fn default() -> Self {
        Self { tolerance: 1e-8, max_steps: 2000 }
    }
}

type Product = Result<Mat<f64>, LinalgError>;

impl MatrixFunction {
    /// f(A) v, for any function that is finite on A's eigenvalues.
    pub fn apply(
        &self,
        operator: &dyn Operator,
        function: impl Fn(f64) -> f64 + Sync,
        v: MatRef<'_, f64>,
    ) -> Product {
        check_positive("tolerance", self.tolerance)?;
        check_positive("max_steps", self.max_steps as f64)?;
        let mut lanczos = Lanczos::new(v)?;
        let mut reached = f64::INFINITY;
        let mut weights: Vec<Vec<f64>> = vec![Vec::new(); v.ncols()];
        for steps in checkpoints(self.max_steps) {
            lanczos.advance(operator, steps)?;
            reached = 0.0;
            for (run, earlier) in weights.iter_mut().enumerate() {
                let now = lanczos.spectrum(run)?.first_column(&function)?;
                earlier.resize(now.len(), 0.0);
                let now_column = columns(&now, now.len());
                let earlier_column = columns(earlier, now.len());
                // A function that has underflowed on every Ritz value so far has not converged.
                let length = now_column.norm_l2();
                reached = f64::max(
                    reached,
                    if length > 0.0 {
                        (now_column - earlier_column).norm_l2() / length
                    } else {
                        f64::from(!now.is_empty())
                    },
                );
                *earlier = now;
            }
            if reached <= self.tolerance || lanczos.is_exact() {
                let mut product = Mat::zeros(v.nrows(), v.ncols());
                for (run, weights) in
                    weights.iter().enumerate().filter(|(_, weights)| !weights.is_empty())
                {
                    let weights = columns(weights, weights.len());
                    matmul(
                        product.subcols_mut(run, 1),
                        Accum::Replace,
                        lanczos.basis(run),
                        weights,
                        v.col(run).norm_l2(),
                        Par::Seq,
                    );
                }
                return check_vectors("the product", v.nrows(), product.as_ref()).map(|()| product);
            }
        }
        Err(LinalgError::NotConverged {
            what: "the change in f(A) v",
            iterations: self.max_steps,
            reached,
            wanted: self.tolerance,
        })
    }

    /// A^½ v, for a positive definite A.
    pub fn sqrt(&self, operator: &dyn Operator, v: MatRef<'_, f64>) -> Product {
        self.apply(operator, f64::sqrt, v)
    }

    /// A^−½ v, for a positive definite A.
    pub fn inverse_sqrt(&self, operator: &dyn Operator, v: MatRef<'_, f64>) -> Product {
        self.apply(operator, |eigenvalue| eigenvalue.sqrt().recip(), v)
    }

    /// ln(A) v, for a positive definite A.
    pub fn ln(&self, operator: &dyn Operator, v: MatRef<'_, f64>) -> Product {
        self.apply(operator, f64::ln, v)
    }

    /// exp(A) v
    pub fn exp(&self, operator: &dyn Operator, v: MatRef<'_, f64>) -> Product {
        self.apply(operator, f64::exp, v)
    }

    /// Draws `count` columns from N(0, A).
    pub fn sample(&self, operator: &dyn Operator, count: usize, rng: &mut dyn Rng) -> Product {
        self.sqrt(operator, Probes::Normal.draw(operator.size(), count, rng).as_ref())
    }
}
