use faer::{MatMut, MatRef};
use gp_kernels::Points;
use gp_linalg::{Entries, Operator};

const SIZED: &str = "an operator is given operands of its size";

/// A kernel's Gram matrix, which is never stored.
#[derive(Clone, Copy)]
pub(crate) struct Gram<'a>(pub &'a Points);

impl Operator for Gram<'_> {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        self.0.gram_product(v, out).expect(SIZED);
    }
}

impl Entries for Gram<'_> {
    fn diagonal(&self) -> Vec<f64> {
        self.0.diagonal()
    }

    fn block(&self, rows: &[usize], columns: &[usize], out: MatMut<'_, f64>) {
        let left = self.0.select(rows);
        let right = (rows != columns).then(|| self.0.select(columns));
        left.cross_covariance(right.as_ref().unwrap_or(&left), out).expect(SIZED);
    }
}

/// A bound on how far rounding in the Gram matrix's entries can move one of its eigenvalues.
pub(crate) fn rounding(diagonal: &[f64]) -> f64 {
    16.0 * f64::EPSILON * diagonal.iter().sum::<f64>() / (diagonal.len() as f64).sqrt()
}

/// What the noise lacks to keep the covariance positive definite, as it is computed. An iteration
/// cannot find that out by failing early, as a factorisation does.
pub(crate) fn iterative_jitter(points: &Points, noise: &[f64]) -> f64 {
    (rounding(&points.diagonal()) - noise.iter().copied().fold(f64::INFINITY, f64::min)).max(0.0)
}
