use dyn_stack::{MemBuffer, MemStack};
use faer::diag::DiagMut;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::{Mat, MatRef, Par};

use crate::LinalgError;
use crate::error::check_vectors;

/// The eigenvalues of a symmetric matrix in rising order, and its eigenvectors as columns. Only the
/// lower triangle is used. Unlike faer's own method, it does not read faer's process-wide parallelism.
#[doc(hidden)]
pub fn symmetric_eigen(matrix: MatRef<'_, f64>) -> Result<(Vec<f64>, Mat<f64>), LinalgError> {
    let n = matrix.ncols();
    check_vectors("the matrix", n, matrix)?;
    let mut values = vec![0.0; n];
    let mut vectors = Mat::zeros(n, n);
    let needed =
        self_adjoint_evd_scratch::<f64>(n, ComputeEigenvectors::Yes, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(needed);
    let diagonal = DiagMut::from_slice_mut(&mut values);
    self_adjoint_evd(
        matrix,
        diagonal,
        Some(vectors.as_mut()),
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    )
    .map_err(|_| LinalgError::NotFinite { what: "an eigenvalue" })?;
    Ok((values, vectors))
}
