use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::{Lanczos, checkpoints};
use crate::error::check_positive;
use crate::threads::{Threads, work};
use crate::{Estimate, LinalgError, Operator};

/// How many Lanczos steps to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Steps {
    /// Until the estimate changes by far less than its standard error. Needing more than `most`
    /// is an error. This is the default, with `most` at 2,000.
    Adaptive {
        /// The most steps to take.
        most: usize,
    },
    /// Exactly this many. The standard error then says nothing of the quadrature's own bias,
    /// which on an ill-conditioned matrix can be a hundred times larger.
    Fixed(usize),
}

impl Default for Steps {
    fn default() -> Self {
        Self::Adaptive { most: 2000 }
    }
}

/// Stochastic Lanczos quadrature: tr f(A) as the mean of zᵀf(A) z ≈ |z|² e₁ᵀf(T) e₁ over probes z
/// (Ubaru, Chen and Saad, 2017). It keeps its buffers from one use to the next.
///
/// ```
/// use gp_linalg::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
/// use gp_linalg::{Probes, Quadrature, Steps, faer::Mat};
///
/// let matrix = Mat::from_fn(50, 50, |i, j| if i == j { 2.0 } else { 0.02 });
/// let probes = Probes::Signs.draw(50, 100, &mut Xoshiro256PlusPlus::seed_from_u64(0));
/// let log_det = Quadrature::new(Steps::default()).trace(&matrix, f64::ln, probes.as_ref())?;
/// let exact = 49.0 * 1.98f64.ln() + 2.98f64.ln();
/// assert!((log_det.value - exact).abs() < 4.0 * log_det.standard_error);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Quadrature {
    steps: Steps,
    pub(super) lanczos: Lanczos,
    /// For a gradient, the derivative of each probe's estimate by its T.
    pub(super) sensitivities: Vec<f64>,
    samples: Vec<f64>,
}

impl Quadrature {
    /// A quadrature that takes these steps.
    pub fn new(steps: Steps) -> Self {
        Self { steps, ..Self::default() }
    }

    /// Estimates tr f(A) from the columns of `probes`.
    pub fn trace(
        &mut self,
        operator: &dyn Operator,
        function: impl Fn(f64) -> f64 + Sync,
        probes: MatRef<'_, f64>,
    ) -> Result<Estimate, LinalgError> {
        self.run(operator, &function, probes)
    }

    /// Each probe's own estimate, from the last [`Self::trace`].
    pub fn samples(&self) -> &[f64] {
        &self.samples
    }

    /// The steps that the last [`Self::trace`] took.
    pub fn steps_taken(&self) -> usize {
        self.lanczos.steps()
    }

    fn run(
        &mut self,
        operator: &dyn Operator,
        function: &(dyn Fn(f64) -> f64 + Sync),
        probes: MatRef<'_, f64>,
    ) -> Result<Estimate, LinalgError> {
        let (Steps::Adaptive { most } | Steps::Fixed(most)) = self.steps;
        check_positive("steps", most as f64)?;
        check_positive("probes", probes.ncols() as f64)?;
        self.lanczos.restart(probes)?;
        if self.steps == Steps::Fixed(most) {
            return self.estimate_after(operator, function, most);
        }
        let mut earlier = f64::INFINITY;
        let mut reached = 0.0;
        let mut wanted = 0.0;
        for steps in checkpoints(most) {
            let estimate = self.estimate_after(operator, function, steps)?;
            let scatter = if probes.ncols() > 1 { estimate.standard_error } else { 0.0 };
            let magnitude =
                self.samples.iter().fold(0.0, |most: f64, sample| most.max(sample.abs()));
            reached = (estimate.value - earlier).abs();
            wanted = (0.02 * scatter).max(1e-10 * magnitude);
            if reached <= wanted || self.lanczos.is_exact() {
                return Ok(estimate);
            }
            earlier = estimate.value;
        }
        Err(LinalgError::NotConverged {
            what: "the change in the Lanczos quadrature",
            iterations: most,
            reached,
            wanted,
        })
    }

    fn estimate_after(
        &mut self,
        operator: &dyn Operator,
        function: &(dyn Fn(f64) -> f64 + Sync),
        steps: usize,
    ) -> Result<Estimate, LinalgError> {
        self.lanczos.advance(operator, steps)?;
        let mut samples = vec![Ok(0.0); self.lanczos.runs.len()];
        let work = work([300, self.steps_taken(), self.steps_taken(), samples.len()]);
        Threads::all().for_each(
            work,
            self.lanczos.runs.iter_mut().zip(&mut samples),
            |(run, sample)| {
                *sample = run
                    .decompose(1)
                    .and_then(|()| Ok(run.norm * run.norm * run.spectrum.quadrature(function)?));
            },
        );
        self.samples = samples.into_iter().collect::<Result<_, _>>()?;
        Estimate::checked(&self.samples)
    }
}
