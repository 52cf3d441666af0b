use faer::MatRef;

use super::{LogDensity, gaussian};
use crate::error::{check_probe_count, finite};
use crate::{Cg, Differentiable, LinalgError, Operator, Quadrature, Steps};

/// The Gaussian log-density by conjugate gradients and stochastic Lanczos quadrature.
///
/// Its gradient goes through the Lanczos recurrence, so for given probes it is the exact
/// derivative of the estimate, and a line search can rely on it. Where an adaptive number of steps
/// changes, the estimate jumps by about a fiftieth of its standard error. Buffers are kept from one
/// use to the next. The crate's front page has an example.
#[derive(Clone, Debug, Default)]
pub struct LanczosDensity {
    cg: Cg,
    quadrature: Quadrature,
}

impl LanczosDensity {
    /// Sets the number of Lanczos steps. By default it takes as many as it needs.
    #[must_use]
    pub fn with_steps(self, steps: Steps) -> Self {
        Self { quadrature: Quadrature::new(steps), ..self }
    }

    /// Sets the solver for A⁻¹y.
    #[must_use]
    pub fn with_cg(self, cg: Cg) -> Self {
        Self { cg, ..self }
    }

    /// Estimates Σ ln N(yₖ; 0, A) over the columns of `y`, from at least two `probes`.
    pub fn evaluate(
        &mut self,
        operator: &dyn Operator,
        y: MatRef<'_, f64>,
        probes: MatRef<'_, f64>,
    ) -> Result<LogDensity, LinalgError> {
        check_probe_count(probes.ncols())?;
        let solved = self.cg.solve(operator, y)?;
        let log_determinant = self.quadrature.trace(operator, f64::ln, probes)?;
        Ok(LogDensity {
            value: gaussian(y.shape(), solved.quadratic.iter().sum(), log_determinant.value)?,
            standard_error: 0.5 * y.ncols() as f64 * log_determinant.standard_error,
            solution: solved.x,
            iterations: solved.iterations,
            residual: solved.residual,
            steps: self.quadrature.steps_taken(),
        })
    }

    /// The estimate, and its gradient by the operator's parameters.
    pub fn with_gradient(
        &mut self,
        operator: &mut (impl Operator + Differentiable),
        y: MatRef<'_, f64>,
        probes: MatRef<'_, f64>,
    ) -> Result<(LogDensity, Vec<f64>), LinalgError> {
        let density = self.evaluate(operator, y, probes)?;
        let gradient = self.gradient(operator, &density)?;
        Ok((density, gradient))
    }

    /// The gradient of `density`, which [`Self::evaluate`] has just estimated for this operator.
    pub fn gradient(
        &mut self,
        operator: &mut (impl Operator + Differentiable),
        density: &LogDensity,
    ) -> Result<Vec<f64>, LinalgError> {
        let alpha = density.solution.as_ref();
        let (u, v) = self.quadrature.log_weights(operator, -0.5 * alpha.ncols() as f64)?;
        let mut gradient = operator.pullback(u, v);
        for (total, part) in gradient.iter_mut().zip(operator.pullback(alpha, alpha)) {
            *total = finite("the gradient", *total + 0.5 * part)?;
        }
        Ok(gradient)
    }

    /// The quadrature behind the last estimate, with each probe's share.
    pub fn quadrature(&self) -> &Quadrature {
        &self.quadrature
    }
}
