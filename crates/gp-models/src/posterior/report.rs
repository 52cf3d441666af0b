use gp_optim::Stop;
use serde::{Deserialize, Serialize};

/// How fitting and conditioning went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Report {
    /// The solver that was used.
    pub solver: crate::SolverKind,
    /// Why training ended, if there was any.
    pub stop: Option<Stop>,
    /// The loss before each step of the last stage of training.
    pub history: Vec<f64>,
    /// How often training evaluated the objective.
    pub evaluations: usize,
    /// How many rows were exact copies of others, and so left out of training. The posterior is
    /// conditioned on them all the same.
    pub copies: usize,
    /// ln p(y | x) at the final parameters, in nats.
    pub log_marginal_likelihood: f64,
    /// Its standard error; zero by Cholesky.
    pub standard_error: f64,
    /// The iterations of the solve that conditioned it; zero by Cholesky.
    pub iterations: usize,
    /// The largest true relative residual of that solve.
    pub residual: f64,
    /// The variance that had to be added to the diagonal for the solver to succeed.
    pub jitter: f64,
}
