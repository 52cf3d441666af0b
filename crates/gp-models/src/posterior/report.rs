use gp_optim::Stop;
use serde::{Deserialize, Serialize};

use crate::inference::{Estimate, SolverKind};

/// How fitting and conditioning went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Report {
    /// The solver that was used.
    pub solver: SolverKind,
    /// Why training ended, if there was any.
    pub stop: Option<Stop>,
    /// The loss before each step of the last stage of training.
    pub history: Vec<f64>,
    /// How often training evaluated the objective.
    pub evaluations: usize,
    /// How many rows were exact copies of others, and so were counted only once.
    pub copies: usize,
    /// ln p(y | x) at the final parameters, in nats; with inducing points or a likelihood, a lower
    /// bound on it. It is zero if it was not computed, as after a stop before a long solve.
    pub log_marginal_likelihood: f64,
    /// Its standard error; zero by Cholesky.
    pub standard_error: f64,
    /// The iterations of the solve that conditioned it; zero by Cholesky.
    pub iterations: usize,
    /// The largest true relative residual of that solve.
    pub residual: f64,
    /// The variance that had to be added to the diagonal for the solver to succeed.
    pub jitter: f64,
    /// The nats that the bound loses to the variance which inducing points leave unexplained. Past
    /// about 0.01 a row, more of them would help.
    #[serde(default)]
    pub unexplained: f64,
    /// The sizes that the neighbours solver took, and its measured error. With several latent functions, it
    /// is that of the worst.
    #[serde(default)]
    pub approximation: Option<gp_linalg::Approximation>,
}

impl Report {
    pub(crate) fn record(&mut self, estimate: Estimate) {
        self.log_marginal_likelihood = estimate.value;
        self.standard_error = estimate.standard_error;
        self.iterations = estimate.iterations;
        self.residual = estimate.residual;
        self.jitter = estimate.jitter;
        self.unexplained = estimate.unexplained;
        self.approximation = estimate.approximation;
    }
}
