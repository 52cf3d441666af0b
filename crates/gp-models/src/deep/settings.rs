//! How many networks are trained, on which rows and for how long. The defaults are heuristics.

use gp_kernels::Parameters;
use gp_linalg::work;
use serde::{Deserialize, Serialize};

use crate::data::Data;
use crate::error::{GpError, require};
use crate::model::{Model, Objective};
use crate::training::Run;

/// With fewer free weights than this, a feature map is just a few more parameters for L-BFGS.
const FEWEST_WEIGHTS: usize = 20;

/// Batches in one step. It is fixed, so that results do not depend on the number of threads.
pub(super) const BATCHES: usize = 2;

/// Up to this many rows, a small network and a short run are enough.
pub(crate) const FEW_ROWS: usize = 2000;

/// The rate of such a run. A higher one sharpens jumps, but with several columns it also memorises noise.
const RATE: f64 = 0.01;
const RATE_ON_ONE_COLUMN: f64 = 0.02;

/// Over such a run, the rate times the weight decay would add up to this at the peak rate.
const SHRINKAGE: f64 = 3.6;

/// Decay drops the directions that do not matter. One column has none, and decay only blunts its jumps.
const SHRINKAGE_ON_ONE_COLUMN: f64 = 0.5;

/// Past those rows there are at most this many networks. Each is costly, and they differ less.
const MOST_LARGE_NETWORKS: usize = 3;

/// By default each network holds out one of this many folds, of at most so many rows.
const FOLDS: usize = 5;
const MOST_HELD_ROWS: usize = 1500;

/// By default a network takes this many passes, within these numbers of steps.
const PASSES: usize = 500;
const STEPS: [usize; 2] = [1000, 30_000];

/// There are no more networks than take this many steps in all, which is a few minutes' work.
const STEPS_IN_ALL: usize = 30_000;

/// Training holds the weights, their gradients, three running averages and the best state, some twice.
const NUMBERS_A_WEIGHT: f64 = 16.0;

/// Past this many rows a posterior holds no dense factor, and fewer numbers than this for each row.
const MOST_NUMBERS_A_ROW: usize = 10_000;

/// How a deep kernel's network is trained. Each `None` is chosen from the number of rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NetworkTraining {
    /// The rows whose exact likelihood is taken together. A step averages two such batches.
    /// Default: 256.
    pub batch_size: usize,
    /// The most steps. By default, enough for 500 passes, and from 1,000 to 30,000.
    pub steps: Option<usize>,
    /// AdamW's peak rate, between a short warm-up and a cosine decay. Default: 0.003.
    pub rate: f64,
    /// AdamW's decay, on the network's weights alone. By default it acts over a fixed number of
    /// passes, so that more rows get less of it: 3 over the steps in a pass, and at most 0.3.
    pub weight_decay: Option<f64>,
    /// The rows kept from each network, to stop it and to calibrate. By default a fifth, and at
    /// most 1,500.
    pub held_out_rows: Option<usize>,
    /// Whether the noise and the kernel's parameters are refitted on those rows, and the last of several
    /// networks gets shorter lengthscales. Without it, a likelihood of a `Deep` kernel of your own keeps
    /// its starting parameters. Default: true.
    pub calibrate: bool,
    /// How many networks are averaged. Each holds out other rows, which limits their number. By
    /// default there are five up to 2,000 rows, and then three to one, as each gets costlier. Maximum likelihood takes one.
    #[serde(default)]
    pub networks: Option<usize>,
    #[doc(hidden)]
    #[serde(skip)]
    pub non_exhaustive: (),
}

impl Default for NetworkTraining {
    fn default() -> Self {
        Self {
            batch_size: 256,
            steps: None,
            rate: 3e-3,
            weight_decay: None,
            held_out_rows: None,
            calibrate: true,
            networks: None,
            non_exhaustive: (),
        }
    }
}

/// The weights of a model's network that training may move.
pub(crate) fn free_weights(model: &Model<'_>) -> usize {
    model.decay_mask().into_iter().filter(|is_weight| *is_weight).count()
}

pub(crate) fn has_network(model: &Model<'_>) -> bool {
    free_weights(model) >= FEWEST_WEIGHTS
}

pub(crate) fn check_weights(model: &Model<'_>, weights: f64) -> Result<(), GpError> {
    model.budget.check("training the network", NUMBERS_A_WEIGHT * weights)
}

/// The settings for one table, with nothing left open.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub networks: usize,
    pub held_rows: usize,
    pub batch_size: usize,
    pub steps: usize,
    pub rate: f64,
    pub decay: f64,
    pub calibrates: bool,
}

impl NetworkTraining {
    /// What a fit uses unless it is given settings. Past 2,000 rows these are the defaults. Up to there, it
    /// takes 600 to 1,500 steps on batches of 128 rows, at a rate of 0.01, which is several times quicker.
    /// On one column the rate is 0.02.
    pub fn for_table(rows: usize, columns: usize) -> Self {
        if rows > FEW_ROWS {
            return Self::default();
        }
        let steps = (3 * rows / 4).max(600);
        let (rate, shrinkage) = if columns == 1 {
            (RATE_ON_ONE_COLUMN, SHRINKAGE_ON_ONE_COLUMN)
        } else {
            (RATE, SHRINKAGE)
        };
        let weight_decay = Some(shrinkage / (rate * steps as f64));
        Self { batch_size: 128, steps: Some(steps), rate, weight_decay, ..Self::default() }
    }

    /// For a model with this many weights. `None` if there are too few rows to spare any.
    pub(crate) fn plan(
        &self,
        model: &Model<'_>,
        weights: usize,
        data: &Data,
        run: &Run<'_>,
    ) -> Result<Option<Plan>, GpError> {
        let rows = data.rows();
        require(self.batch_size >= 2, "a batch needs at least 2 rows")?;
        require(
            model.objective == Objective::MarginalLikelihood,
            "a network is trained on the marginal likelihood, and no other objective",
        )?;
        require(
            !(model.observation.is_long || model.observation.noise.may_vary),
            "a network is calibrated for one level of noise, so it takes neither correlated outputs nor varying noise",
        )?;
        require(
            self.held_out_rows.is_none_or(|count| (1..rows).contains(&count)),
            "some rows must be held out, and some not",
        )?;
        let of_batches = 2.0 * BATCHES as f64 * work([self.batch_size.min(rows); 2]);
        model.budget.check("the batches", of_batches)?;
        let held_rows = self.held_out_rows.unwrap_or((rows / FOLDS).min(MOST_HELD_ROWS));
        if held_rows == 0 {
            return Ok(None);
        }
        let steps_in_a_pass = ((rows - held_rows) / BATCHES / self.batch_size).max(1);
        let usual_steps = (PASSES * steps_in_a_pass).clamp(STEPS[0], STEPS[1]);

        let factors = work([rows.min(MOST_NUMBERS_A_ROW), rows, model.observation.targets()]);
        let each = NUMBERS_A_WEIGHT * weights as f64 + of_batches + factors;
        let by_memory = (model.budget.numbers() / each) as usize;
        let affordable = (STEPS_IN_ALL / usual_steps).min(by_memory).min(rows / held_rows);
        let most = if rows <= FEW_ROWS { FOLDS } else { MOST_LARGE_NETWORKS };
        let networks =
            self.networks.unwrap_or(if run.is_plain { 1 } else { affordable.clamp(1, most) });
        require(
            (1..=rows / held_rows).contains(&networks),
            "each network needs held-out rows of its own; ask for fewer networks or fewer such rows",
        )?;
        check_weights(model, work([networks, weights]))?;
        Ok(Some(Plan {
            networks,
            held_rows,
            batch_size: self.batch_size,
            steps: self.steps.unwrap_or(usual_steps).min(run.max_steps.unwrap_or(usize::MAX)),
            rate: self.rate,
            decay: self.weight_decay.unwrap_or((3.0 / steps_in_a_pass as f64).min(0.3)),
            calibrates: self.calibrate,
        }))
    }
}
