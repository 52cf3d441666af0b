use faer::{MatMut, MatRef};
use gp_kernels::Points;
use gp_linalg::Operator;

/// K + diag(noise), as an operator that is never stored.
#[derive(Clone, Copy)]
pub(crate) struct Covariance<'a> {
    pub points: &'a Points,
    pub noise: &'a [f64],
}

impl Operator for Covariance<'_> {
    fn size(&self) -> usize {
        self.points.len()
    }

    fn apply(&self, mut out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        self.points
            .gram_product(v, out.as_mut())
            .expect("an operator is given operands of its size");
        for (out, v) in out.col_iter_mut().zip(v.col_iter()) {
            out.iter_mut()
                .zip(v.iter())
                .zip(self.noise)
                .for_each(|((out, v), noise)| *out += noise * v);
        }
    }
}
