//! The automatic choice between the two exact solvers for a series. A periodic kernel's state grows as its
//! lengthscale shrinks, so which is the cheaper can change during training.

use faer::Mat;

use super::{Conditioned, Cotangents, Estimate, Inference, Problem, Profile, state_space};
use crate::error::GpError;

pub(super) struct Cheaper {
    state_space: Box<dyn Inference>,
    dense: Box<dyn Inference>,
    /// As of the last evaluation.
    is_dense: bool,
}

impl Cheaper {
    pub fn new(state_space: Box<dyn Inference>, dense: Box<dyn Inference>) -> Self {
        Self { state_space, dense, is_dense: false }
    }

    fn choose(&mut self, problem: Problem<'_>) -> &mut dyn Inference {
        self.is_dense = !state_space::pays(problem.kernel, problem.x);
        self.chosen()
    }

    fn chosen(&mut self) -> &mut dyn Inference {
        if self.is_dense { &mut *self.dense } else { &mut *self.state_space }
    }
}

impl Inference for Cheaper {
    fn profile(&self) -> Profile {
        self.state_space.profile()
    }

    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError> {
        self.choose(problem).evaluate(problem)
    }

    fn variances(&mut self, problem: Problem<'_>) -> Result<Vec<f64>, GpError> {
        self.chosen().variances(problem)
    }

    fn means(&mut self, problem: Problem<'_>) -> Result<Mat<f64>, GpError> {
        self.chosen().means(problem)
    }

    fn pull_back(&mut self, problem: Problem<'_>, out: Cotangents<'_>) -> Result<(), GpError> {
        self.chosen().pull_back(problem, out)
    }

    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError> {
        self.choose(problem).condition(problem)
    }
}
