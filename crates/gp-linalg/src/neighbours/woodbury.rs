use faer::{Accum, Mat, MatRef};

use crate::row_major::RowMajor;
use crate::{Cholesky, LinalgError, Threads};

/// Up to this trace of the precision, one pass leaves about a millionth of the answer along its largest
/// direction, which a preconditioner can bear.
const MOST_TRACE_FOR_ONE_PASS: f64 = 1e10;

/// With G = B F, the covariance I + G Gᵀ of whitened targets B y = G w + e, where w and e are standard
/// normal. Woodbury's identity inverts it through the precision of w.
#[derive(Clone, Debug)]
pub(crate) struct Woodbury {
    /// L Lᵀ = I + GᵀG
    pub precision: Cholesky,
    /// H = G L⁻ᵀ, so that the inverse is I − H Hᵀ.
    pub basis: RowMajor,
    trace: f64,
}

impl Woodbury {
    /// From G.
    pub fn new(mut basis: RowMajor) -> Result<Self, LinalgError> {
        let mut precision = Mat::identity(basis.width(), basis.width());
        let columns = basis.view_mut().transpose_mut();
        Threads::all().add_lower(precision.as_mut(), columns.as_ref(), columns.as_ref(), 1.0);
        let trace = precision.diagonal().column_vector().sum();
        let precision = Cholesky::new(precision)?;
        precision.whiten(columns, Threads::all());
        Ok(Self { precision, basis, trace })
    }

    /// Returns the posterior mean of w, and leaves that of e in `whitened`.
    pub fn regress(&self, whitened: &mut RowMajor) -> Mat<f64> {
        self.regress_in(2, whitened)
    }

    /// Leaves about the same in `whitened`, for half the work where that is safe.
    pub fn precondition(&self, whitened: &mut RowMajor) {
        self.regress_in(if self.trace <= MOST_TRACE_FOR_ONE_PASS { 1 } else { 2 }, whitened);
    }

    fn regress_in(&self, passes: usize, whitened: &mut RowMajor) -> Mat<f64> {
        // I − H Hᵀ is a corner of the projection away from the orthonormal columns of [H; L⁻ᵀ].
        // One pass leaves rounding along H, where the answer may be 10⁻¹⁶ of the input. A second
        // pass squares that error.
        let mut weights = Mat::zeros(self.basis.width(), whitened.width());
        for _ in 0..passes {
            let mut along = -&weights;
            self.precision.whiten(along.as_mut(), Threads::ONE);
            let basis = self.basis.view().transpose();
            Threads::all().multiply(along.as_mut(), Accum::Add, basis, whitened.view(), 1.0);
            self.add(whitened, along.as_ref(), -1.0);
            self.precision.whiten_transposed(along.as_mut(), Threads::ONE);
            weights += along;
        }
        weights
    }

    /// v += factor · H c
    pub fn add(&self, v: &mut RowMajor, c: MatRef<'_, f64>, factor: f64) {
        Threads::all().multiply(v.view_mut(), Accum::Add, self.basis.view(), c, factor);
    }
}
