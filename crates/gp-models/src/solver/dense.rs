use faer::MatMut;
use gp_kernels::Points;
use gp_linalg::LinalgError;

use crate::GpError;

/// Reused storage for a covariance matrix.
#[derive(Default)]
pub(crate) struct Square(Vec<f64>);

impl Square {
    /// The lower triangle of the points' covariance, with `noise` on its diagonal.
    pub fn fill(&mut self, points: &Points, noise: &[f64]) -> Result<MatMut<'_, f64>, GpError> {
        let mut matrix = self.view(points.len());
        points.gram_lower(matrix.as_mut())?;
        noise.iter().enumerate().for_each(|(i, noise)| matrix[(i, i)] += noise);
        Ok(matrix)
    }

    fn view(&mut self, n: usize) -> MatMut<'_, f64> {
        // Columns start on a cache line, an odd number of lines apart, so that a row's entries do not
        // all fall in one cache set.
        let stride = 8 * (n.div_ceil(8) | 1);
        if self.0.len() < n * stride + 7 {
            // Fresh zeros cost nothing until they are touched, and a factorisation touches half.
            self.0 = vec![0.0; n * stride + 7];
        }
        let start = self.0.as_ptr().align_offset(64).min(7);
        MatMut::from_column_major_slice_with_stride_mut(&mut self.0[start..], n, n, stride)
    }
}

/// Runs a factorisation with `jitter`, and then with ten times more each time that it fails, from
/// 1e-10 to 1e-4 of the mean variance. `jitter` is left at what worked.
pub(crate) fn with_jitter<T>(
    points: &Points,
    jitter: &mut f64,
    mut attempt: impl FnMut(f64) -> Result<T, GpError>,
) -> Result<T, GpError> {
    let mut trial = *jitter;
    loop {
        let outcome = attempt(trial);
        if !matches!(outcome, Err(GpError::Linalg(LinalgError::Pivot { .. }))) {
            *jitter = trial;
            return outcome;
        }
        let variance = points.diagonal().iter().sum::<f64>() / points.len() as f64;
        trial = (10.0 * trial).max(1e-10 * variance);
        if !(trial > 0.0 && trial < 2e-4 * variance) {
            return outcome;
        }
    }
}
