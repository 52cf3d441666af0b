//! From a derivative by the covariance matrix to a gradient by the model's parameters.

use faer::{Accum, Mat, MatMut, MatRef};
use gp_kernels::{Adjoint, Leaves, Points, Weights};
use gp_linalg::{Differentiable, Noisy, Operator, Threads};

use crate::data::{Data, inner};
use crate::model::Model;
use crate::solver::Gram;

/// Adds the gradient by the kernel and by the noise, which come first in the layout, given the
/// pullback of a weight matrix and its trace.
pub(super) fn decode(
    model: &Model<'_>,
    data: &Data,
    points: &mut Points,
    leaves: Leaves<'_>,
    trace: f64,
    gradient: &mut [f64],
) {
    let (by_kernel, by_noise) = gradient.split_at_mut(model.kernel.parameter_count());
    points.decode(&model.kernel, data.x.as_ref(), leaves, by_kernel, None);
    by_noise[0] += 2.0 * model.noise.std.value() * trace;
}

/// The covariance, as a function of the kernel's parameters and the noise.
pub(super) struct Trainable<'a, 'k> {
    pub model: &'a Model<'k>,
    pub data: &'a Data,
    pub points: &'a mut Points,
    pub adjoint: &'a mut Adjoint,
    pub noise: Vec<f64>,
    /// The whole matrix, noise and all, if the solver keeps it.
    pub stored: Option<Mat<f64>>,
    /// Where the diagonal is held at the rounding level, its gradient by the kernel. The noise
    /// then has no effect.
    pub by_floor: Option<Vec<f64>>,
}

impl Operator for Trainable<'_, '_> {
    fn size(&self) -> usize {
        self.points.len()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        match &self.stored {
            Some(matrix) => matrix.apply(out, v),
            None => Noisy { matrix: &Gram(self.points), noise: &self.noise }.apply(out, v),
        }
    }
}

impl Differentiable for Trainable<'_, '_> {
    fn pullback(&mut self, u: MatRef<'_, f64>, v: MatRef<'_, f64>) -> Vec<f64> {
        self.pullbacks(&[(u, v)]).concat()
    }

    fn pullbacks(&mut self, pairs: &[(MatRef<'_, f64>, MatRef<'_, f64>)]) -> Vec<Vec<f64>> {
        // Factors wider than they are tall outweigh their product, which one large multiply forms faster.
        let formed: Vec<Option<Mat<f64>>> = pairs
            .iter()
            .map(|&(u, v)| {
                (u.ncols() > u.nrows()).then(|| {
                    let mut product = Mat::zeros(u.nrows(), v.nrows());
                    Threads::all().multiply(
                        product.as_mut(),
                        Accum::Replace,
                        u,
                        v.transpose(),
                        1.0,
                    );
                    product
                })
            })
            .collect();
        let weights: Vec<Weights<'_>> = pairs
            .iter()
            .zip(&formed)
            .map(|(&(u, v), formed)| {
                formed.as_ref().map_or(Weights::LowRank(u, v), |w| Weights::Dense(w.as_ref()))
            })
            .collect();
        self.points
            .gram_pullback(&weights, self.adjoint)
            .expect("an operator is given operands of its size");
        let finish = |(part, (u, v)): (usize, &(MatRef<'_, f64>, MatRef<'_, f64>))| {
            let trace: f64 = match &formed[part] {
                Some(product) => product.diagonal().column_vector().sum(),
                None => inner(*u, *v),
            };
            let (mut gradient, trace) = match &self.by_floor {
                Some(by_floor) => (by_floor.iter().map(|slope| trace * slope).collect(), 0.0),
                None => (vec![0.0; self.model.kernel.parameter_count() + 1], trace),
            };
            decode(
                self.model,
                self.data,
                self.points,
                self.adjoint.part(part),
                trace,
                &mut gradient,
            );
            gradient
        };
        pairs.iter().enumerate().map(finish).collect()
    }
}
