//! Fields are those of version 1, unless they say otherwise. Kernels, likelihoods, parameters and
//! the public enums are saved by their own types, whose fields and variants are frozen likewise.

use gp_kernels::Param;
use gp_optim::{Adam, Chain, Clip, Stop};
use serde::{Deserialize, Serialize};

use super::matrix::Matrix;
use super::seal::Seal;
use super::version::Version;
use crate::inference::sparse::InducingPoints;
use crate::inference::{Solver, SolverKind};
use crate::model::Objective;
use crate::observation::{NoisePattern, Tails, TargetTransform};
use crate::posterior::Finding;

/// Declares each record, which accepts no field that it does not know. A `remote` one is checked
/// against its working type by the compiler, and needs no conversion.
macro_rules! records {
    ($($record:item)*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        $record
    )*};
}

records! {
    pub(super) struct Gp<K> {
        pub format_version: Version,
        #[serde(with = "Mean")]
        pub mean: crate::observation::Mean,
        #[serde(with = "Noise")]
        pub noise: crate::observation::Noise,
        pub inducing: Option<Inducing>,
        pub scale: Vec<Param>,
        pub jitter: f64,
        pub solver: Solver,
        pub memory: u64,
        pub objective: Objective,
        pub seed: u64,
        pub kernel: K,
        /// Since version 2. Before, every likelihood was trained on batches.
        #[serde(default)]
        pub without_batches: bool,
        /// Since version 2. Before, the mean was always taken as known.
        #[serde(default)]
        pub integrates_mean: bool,
        /// Since version 2. Whether the automatic solver is the neighbours solver.
        #[serde(default)]
        pub takes_neighbours: bool,
        /// Since version 2. What the prior of a linear mean's slopes was scaled to.
        #[serde(default)]
        pub input_moments: Vec<(f64, f64)>,
        /// Since version 2. Whether the targets are correlated outputs, and the noise of each after the first.
        #[serde(default)]
        pub is_correlated: bool,
        #[serde(default)]
        pub other_noises: Vec<Param>,
        /// Since version 2. Whether a fit lets the noise vary, and how it was found to.
        #[serde(default)]
        pub noise_may_vary: bool,
        #[serde(default)]
        pub noise_pattern: Option<NoisePattern>,
        /// Since version 2.
        #[serde(default)]
        pub transform: Option<TargetTransform>,
        /// Since version 2. Before, a new point always took the median of a noise that is known by row.
        #[serde(default)]
        pub noise_takes_median: bool,
        /// Since version 2.
        #[serde(default)]
        pub tails: Option<Tails>,
    }

    pub(super) struct VariationalGp<P, L> {
        pub prior: P,
        pub likelihood: L,
        #[serde(with = "BatchTraining")]
        pub training: crate::model::BatchTraining,
        pub belief: Option<Distribution>,
    }

    pub(super) struct Distribution {
        pub means: Matrix,
        /// Each as the rows of its lower triangle.
        pub precisions: Vec<Vec<Vec<f64>>>,
    }

    pub(super) struct Posterior<M> {
        pub format_version: Version,
        pub model: M,
        pub x: Matrix,
        pub y: Matrix,
        pub solution: Matrix,
        #[serde(with = "Report")]
        pub report: crate::posterior::Report,
        pub seal: Seal,
        /// Since version 2.
        #[serde(default)]
        pub status: Status,
        /// Since version 2.
        #[serde(default = "Vec::new")]
        pub members: Vec<Member<M>>,
        /// Since version 2, in place of the rows.
        #[serde(default)]
        pub summaries: Vec<Summary>,
    }

    pub(super) struct VariationalPosterior<M> {
        pub format_version: Version,
        pub model: M,
        #[serde(with = "Report")]
        pub report: crate::posterior::Report,
        pub seal: Seal,
        /// Since version 2, and absent after training on batches.
        #[serde(default)]
        pub data: Option<Data>,
        /// Since version 2.
        #[serde(default)]
        pub status: Status,
        /// Since version 2.
        #[serde(default = "Vec::new")]
        pub members: Vec<Member<M>>,
    }

    /// One of the models that a posterior averages over. It has the posterior's rows.
    pub(super) struct Member<M> {
        pub weight: f64,
        pub model: M,
        #[serde(with = "Report")]
        pub report: crate::posterior::Report,
        pub solution: Solution,
        pub seal: Seal,
    }

    #[derive(Default)]
    pub(super) struct Solution {
        pub weights: Matrix,
        pub site_targets: Matrix,
        pub site_precisions: Matrix,
        /// One for each problem, in place of the rows and of all the above.
        #[serde(default)]
        pub summaries: Vec<Summary>,
    }

    /// A sparse posterior without its rows.
    pub(super) struct Summary {
        pub weights: Matrix,
        /// The Cholesky factor of the whitened inducing values' precision. It is one row, which holds the rows of
        /// the lower triangle in turn.
        pub factor: Matrix,
        pub trend: Option<Trend>,
    }

    /// The posterior of the mean's coefficients.
    pub(super) struct Trend {
        /// Each basis function's column, centre and factor.
        pub functions: Vec<(Option<usize>, f64, f64)>,
        pub shift: Matrix,
        /// As in `Summary`.
        pub factor: Matrix,
        /// Each function's output, if the outputs are correlated.
        #[serde(default)]
        pub outputs: Vec<usize>,
    }

    pub(super) struct Data {
        pub x: Matrix,
        pub y: Matrix,
        pub solution: Solution,
    }

    #[derive(Default)]
    pub(super) struct Status {
        /// Whether the fit was stopped before its solve.
        pub deferred: bool,
        pub unexplained: f64,
        /// The likelihood's name. One without parameters leaves no other trace in the file.
        pub likelihood: Option<String>,
        /// If the table had copies, the saved row that stands for each of its own.
        pub sources: Vec<usize>,
        pub intervals: Vec<Option<[f64; 2]>>,
        #[serde(default)]
        pub approximation: Option<gp_linalg::Approximation>,
        #[serde(default)]
        pub findings: Vec<Finding>,
    }

    pub(super) struct Checkpoint {
        pub format_version: Version,
        pub checksum: u32,
        pub free: Vec<f64>,
        pub rule: Option<Chain<Clip, Adam>>,
        pub history: Vec<f64>,
        pub error: Option<f64>,
        pub best: Option<(f64, usize, Vec<f64>)>,
        /// Since version 2, which leaves `free` and `rule` empty, and the vector in `best`.
        #[serde(default)]
        pub networks: Vec<Network>,
    }

    pub(super) struct Network {
        pub free: Vec<f64>,
        pub rule: Chain<Clip, Adam>,
        pub average: Vec<f64>,
        pub best: Vec<f64>,
    }

    #[serde(remote = "crate::observation::Mean")]
    struct Mean {
        level: Vec<Param>,
        slope: Vec<Param>,
        centre: Vec<f64>,
    }

    #[serde(remote = "crate::observation::Noise")]
    struct Noise {
        std: Param,
        known: Option<Vec<f64>>,
        /// These are in `Gp`.
        #[serde(skip)]
        others: Vec<Param>,
        #[serde(skip)]
        may_vary: bool,
        #[serde(skip)]
        pattern: Option<NoisePattern>,
        #[serde(skip)]
        takes_median: bool,
    }

    #[serde(transparent)]
    pub(super) struct Inducing(#[serde(with = "Points")] pub InducingPoints);

    #[serde(remote = "InducingPoints", rename = "InducingPoints")]
    struct Points {
        standardised: Vec<f64>,
        frame: Vec<(f64, f64)>,
        learn: bool,
        given: bool,
    }

    #[serde(remote = "crate::model::BatchTraining")]
    struct BatchTraining {
        batch_size: usize,
        steps: Option<usize>,
        rate: f64,
    }

    #[serde(remote = "crate::posterior::Report")]
    struct Report {
        solver: SolverKind,
        stop: Option<Stop>,
        history: Vec<f64>,
        evaluations: usize,
        copies: usize,
        log_marginal_likelihood: f64,
        standard_error: f64,
        iterations: usize,
        residual: f64,
        jitter: f64,
        /// These are in `Status`.
        #[serde(skip)]
        unexplained: f64,
        #[serde(skip)]
        approximation: Option<gp_linalg::Approximation>,
    }
}

/// How many fields version 1 has in a `Gp`, a `Posterior`, a `VariationalPosterior` and a `Checkpoint`.
pub(super) const GP_FIELDS: usize = 11;
pub(super) const POSTERIOR_FIELDS: usize = 7;
pub(super) const VARIATIONAL_FIELDS: usize = 4;
pub(super) const CHECKPOINT_FIELDS: usize = 7;
