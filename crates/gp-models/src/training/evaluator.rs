//! The objective and its gradient, by whichever solver.

use faer::{Mat, MatMut, MatRef};
use gp_kernels::{Adjoint, Parameters, Points, Weights, ensure_finite};
use gp_linalg::dyn_stack::{MemBuffer, MemStack};
use gp_linalg::{Differentiable, Estimate, LanczosDensity, Operator, Probes, dense};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::data::Data;
use crate::model::Model;
use crate::solver::{Covariance, fill_covariance, with_jitter};
use crate::{AsMatrix, GpError, Objective, Solver};

/// The buffers of a training run, which are kept from step to step.
pub(crate) struct Evaluator {
    points: Points,
    adjoint: Adjoint,
    residuals: Mat<f64>,
    /// Minus the objective's gradient by the residuals.
    alpha: Mat<f64>,
    matrix: Mat<f64>,
    scratch: Option<MemBuffer>,
    lanczos: Option<(LanczosDensity, Mat<f64>)>,
    /// The gradient of the last evaluation, in the full layout.
    pub gradient: Vec<f64>,
    /// The jitter that has been needed so far.
    pub jitter: f64,
    /// Whether a failed factorisation takes more jitter. If not, it is the optimiser's to avoid.
    pub may_add_jitter: bool,
}

impl Evaluator {
    pub fn new() -> Self {
        Self {
            points: Points::default(),
            adjoint: Adjoint::default(),
            residuals: Mat::new(),
            alpha: Mat::new(),
            matrix: Mat::new(),
            scratch: None,
            lanczos: None,
            gradient: Vec::new(),
            jitter: 0.0,
            may_add_jitter: true,
        }
    }

    /// Moves the model to `free`, and returns the negative log-density there, priors included,
    /// with its gradient by `free`.
    pub fn loss(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        free: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, GpError> {
        model.set_free_values(free);
        let value = self.log_density(model, data)?.value
            + model.log_prior(&mut |at, slope| self.gradient[at] += slope);
        model.free_gradient(free, &self.gradient, gradient);
        gradient.iter_mut().for_each(|slope| *slope = -*slope);
        Ok(-value)
    }

    /// The log-density of the data. Its gradient is left in [`Self::gradient`].
    pub fn log_density(&mut self, model: &Model<'_>, data: &Data) -> Result<Estimate, GpError> {
        self.points.encode(&model.kernel, data.x.as_ref())?;
        model.residuals(data.x.as_ref(), data.y.as_ref(), &mut self.residuals)?;
        self.gradient.clear();
        self.gradient.resize(model.parameter_count(), 0.0);
        let mut density = match model.solver {
            Solver::Cholesky => self.by_cholesky(model, data)?,
            _ if model.objective == Objective::LeaveOneOut => {
                return Err(GpError::NeedsCholesky("the leave-one-out objective"));
            }
            Solver::Lanczos { probes, steps } => {
                let (density, probes) = self.lanczos.get_or_insert_with(|| {
                    let probes = Probes::Signs.draw(
                        data.rows(),
                        probes,
                        &mut Xoshiro256PlusPlus::seed_from_u64(model.seed),
                    );
                    (LanczosDensity::default().with_steps(steps), probes)
                });
                let noise = model.diagonal_noise(data, 0.0);
                let mut operator = Trainable {
                    model,
                    data,
                    points: &mut self.points,
                    adjoint: &mut self.adjoint,
                    noise,
                };
                let (density, gradient) = density.with_gradient(
                    &mut operator,
                    self.residuals.as_ref(),
                    probes.as_ref(),
                )?;
                self.gradient[..gradient.len()].copy_from_slice(&gradient);
                self.alpha = density.solution;
                Estimate { value: density.value, standard_error: density.standard_error }
            }
        };
        density.value += model.log_jacobian(data.rows());
        self.pull_back_residuals(model, data);
        ensure_finite("the gradient", self.gradient.as_matrix())?;
        Ok(density)
    }

    fn by_cholesky(&mut self, model: &Model<'_>, data: &Data) -> Result<Estimate, GpError> {
        let leave_one_out = model.objective == Objective::LeaveOneOut;
        let needed =
            if leave_one_out { dense::leave_one_out_scratch } else { dense::scratch }(data.rows());
        self.scratch.take_if(|buffer| !MemStack::new(buffer).can_hold(needed));
        let stack = MemStack::new(self.scratch.get_or_insert_with(|| MemBuffer::new(needed)));
        let mut attempt = |jitter: f64| {
            fill_covariance(
                Covariance { points: &self.points, noise: &model.diagonal_noise(data, jitter) },
                &mut self.matrix,
            )?;
            self.alpha.clone_from(&self.residuals);
            let objective = if leave_one_out {
                dense::leave_one_out_in_place
            } else {
                dense::log_density_in_place
            };
            Ok(objective(self.matrix.as_mut(), self.alpha.as_mut(), stack)?)
        };
        let value = if self.may_add_jitter {
            with_jitter(&self.points, &mut self.jitter, attempt)
        } else {
            attempt(self.jitter)
        }?;

        self.points
            .gram_pullback(&[Weights::Symmetric(self.matrix.as_ref())], &mut self.adjoint)?;
        let trace = self.matrix.diagonal().column_vector().sum();
        decode(model, data, &mut self.points, &self.adjoint, trace, &mut self.gradient);
        Ok(Estimate { value, standard_error: 0.0 })
    }

    /// Adds the gradient by the mean and by the targets' scales, which come last in the layout.
    fn pull_back_residuals(&mut self, model: &Model<'_>, data: &Data) {
        let start = self.gradient.len() - model.mean.parameter_count() - model.scale.len();
        let (by_mean, by_scale) = self.gradient[start..].split_at_mut(model.mean.parameter_count());
        for (j, by_scale) in (1..).zip(by_scale) {
            let scale = model.target_scale(j);
            *by_scale = (self.alpha.col(j).transpose() * self.residuals.col(j)
                - data.rows() as f64)
                / scale;
            self.alpha.col_as_slice_mut(j).iter_mut().for_each(|alpha| *alpha /= scale);
        }
        model.mean.pull_back(data.x.as_ref(), self.alpha.as_ref(), by_mean);
    }
}

/// Adds the gradient by the kernel and by the noise, which come first in the layout, given the
/// pullback of a weight matrix and its trace.
fn decode(
    model: &Model<'_>,
    data: &Data,
    points: &mut Points,
    adjoint: &Adjoint,
    trace: f64,
    gradient: &mut [f64],
) {
    let (by_kernel, by_noise) = gradient.split_at_mut(model.kernel.parameter_count());
    points.decode(&model.kernel, data.x.as_ref(), adjoint.part(0), by_kernel, None);
    by_noise[0] += 2.0 * model.noise.std.value() * trace;
}

/// The covariance, as a function of the kernel's parameters and the noise.
struct Trainable<'a, 'k> {
    model: &'a Model<'k>,
    data: &'a Data,
    points: &'a mut Points,
    adjoint: &'a mut Adjoint,
    noise: Vec<f64>,
}

impl Operator for Trainable<'_, '_> {
    fn size(&self) -> usize {
        self.points.len()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        Covariance { points: self.points, noise: &self.noise }.apply(out, v);
    }
}

impl Differentiable for Trainable<'_, '_> {
    fn pullback(&mut self, u: MatRef<'_, f64>, v: MatRef<'_, f64>) -> Vec<f64> {
        let mut gradient = vec![0.0; self.model.kernel.parameter_count() + 1];
        self.points
            .gram_pullback(&[Weights::LowRank(u, v)], self.adjoint)
            .expect("an operator is given operands of its size");
        let trace = u.col_iter().zip(v.col_iter()).map(|(u, v)| u.transpose() * v).sum();
        decode(self.model, self.data, self.points, self.adjoint, trace, &mut gradient);
        gradient
    }
}
