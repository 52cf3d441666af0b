//! Training a network: AdamW on the exact likelihood of random batches, keeping the state that
//! predicts held-out rows best.

use gp_kernels::Parameters;
use gp_optim::{Adam, Chain, Clip, Schedule, Stop, Update};
use serde::{Deserialize, Serialize};

use super::held_out::{Check, HeldOut, raise_noise};
use crate::data::Data;
use crate::error::{GpError, require};
use crate::model::{Model, Objective};
use crate::posterior::Report;
use crate::training::{Batches, Blocks, Run};

/// With fewer free weights than this, a feature map is just a few more parameters for L-BFGS.
const FEWEST_WEIGHTS: usize = 20;

/// Batches in one step. It is fixed, so that results do not depend on the number of threads.
const BATCHES: usize = 2;

/// How often the held-out rows are scored in a run. Each check costs about as much as ten steps.
const CHECKS: usize = 50;

/// The weights change little in this many steps, so a costly constraint is applied no more often.
const CONSTRAINT_PERIOD: usize = 8;

/// The noise may not fall below this share of the held-out error. Where many targets are equal, a
/// network can otherwise win unbounded density on those rows by giving up on the rest.
const LEAST_NOISE: f64 = 0.7;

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
    /// The rows kept from the network, to stop it and to calibrate. By default a fifth, and at
    /// most 1,500.
    pub held_out_rows: Option<usize>,
    /// Whether the noise and the kernel's parameters are refitted on those rows. Default: true.
    pub calibrate: bool,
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
            non_exhaustive: (),
        }
    }
}

/// A network's training so far. Save it with serde after an interruption, and hand it to the same
/// fit to go on to the same result. See [`Training::with_checkpoint`](crate::Training::with_checkpoint).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    /// Of the data, the settings and the starting model.
    pub(crate) checksum: u32,
    pub(crate) free: Vec<f64>,
    pub(crate) rule: Option<Chain<Clip, Adam>>,
    pub(crate) history: Vec<f64>,
    /// The held-out RMSE at the last check.
    pub(crate) error: Option<f64>,
    /// The best held-out score, the step that reached it, and the free vector there.
    pub(crate) best: Option<(f64, usize, Vec<f64>)>,
}

/// The weights of a model's network that training may move.
pub(crate) fn free_weights(model: &Model<'_>) -> usize {
    model.decay_mask().into_iter().filter(|is_weight| *is_weight).count()
}

pub(crate) fn has_network(model: &Model<'_>) -> bool {
    free_weights(model) >= FEWEST_WEIGHTS
}

/// Training holds the weights, their gradients, Adam's two averages and the best state.
pub(crate) fn check_weights(model: &Model<'_>, weights: f64) -> Result<(), GpError> {
    model.budget.check("training the network", 16.0 * weights)
}

impl NetworkTraining {
    /// `None` if there are too few rows to spare any.
    pub(crate) fn hold_out<'a>(
        &self,
        model: &Model<'_>,
        data: &'a Data,
    ) -> Result<Option<HeldOut<'a>>, GpError> {
        require(self.batch_size >= 2, "a batch needs at least 2 rows")?;
        require(
            self.held_out_rows.is_none_or(|count| (1..data.rows()).contains(&count)),
            "some rows must be held out, and some not",
        )?;
        model.budget.check(
            "the batches",
            2.0 * BATCHES as f64 * gp_linalg::work([self.batch_size.min(data.rows()); 2]),
        )?;
        let count = self.held_out_rows.unwrap_or((data.rows() / 5).min(1500));
        Ok((count > 0).then(|| HeldOut::new(model, data, count)))
    }

    /// Trains from the checkpoint, if it holds anything, and leaves the model at its best state.
    /// `constrain` may change the free vector, knowing the latest held-out RMSE.
    pub(crate) fn train(
        &self,
        model: &mut Model<'_>,
        rows: &HeldOut<'_>,
        checkpoint: Option<&mut Checkpoint>,
        constrain: &mut dyn FnMut(&mut [f64], Option<f64>),
        run: &mut Run<'_>,
    ) -> Result<Report, GpError> {
        run.begin("training the network");
        let mut unkept = Checkpoint::default();
        let state = checkpoint.unwrap_or(&mut unkept);
        require(
            model.objective == Objective::MarginalLikelihood,
            "a network is trained on the marginal likelihood, and no other objective",
        )?;
        let mut batches = Batches::new(&rows.kept, self.batch_size, BATCHES);
        let steps = self.steps.unwrap_or((500 * batches.steps_in_a_pass()).clamp(1000, 30_000));
        let steps = steps.min(run.max_steps.unwrap_or(usize::MAX));
        let decay = self.weight_decay.unwrap_or((3.0 / batches.steps_in_a_pass() as f64).min(0.3));
        let mut rule = self.resume(model, &rows.kept, steps, decay, state)?;
        let mut blocks = Blocks::new(model, batches.at(model.seed, 0))?;
        let mut direction = state.free.clone();
        let stop = loop {
            let step = state.history.len();
            // The rate's decay often brings a late gain, so patience is half of the whole run.
            match state.best {
                _ if step >= steps => break Stop::StepLimit,
                Some((_, best_step, _)) if step - best_step > steps / 2 => break Stop::Converged,
                _ if run.interrupted => break Stop::Interrupted,
                _ => {}
            }
            blocks.replace(batches.at(model.seed, step));
            let loss = match run.attend(blocks.work(), false, |watch| {
                blocks.loss(model, &state.free, &mut direction, watch)
            }) {
                Err(_) if run.interrupted => continue,
                loss => loss.map_err(|error| error.at_step(step))?,
            };
            rule.update(step, &state.free, &mut direction);
            state.free.iter_mut().zip(&direction).for_each(|(value, change)| *value -= change);
            if let Some(error) = state.error {
                raise_noise(model, LEAST_NOISE * error, &mut state.free);
            }
            if step.is_multiple_of(CONSTRAINT_PERIOD) {
                constrain(&mut state.free, state.error);
            }
            state.history.push(loss);
            run.evaluations += 1;

            if (step + 1) * CHECKS / steps > step * CHECKS / steps {
                model.set_free_values(&state.free);
                if let Some(Check { score, rmse }) =
                    rows.check(model).ok().filter(|check| check.score.is_finite())
                {
                    state.error = Some(rmse);
                    if state.best.as_ref().is_none_or(|(best, ..)| score < *best) {
                        state.best = Some((score, step, state.free.clone()));
                    }
                }
            }
            let _ = run.report(step + 1, steps, loss);
        };
        state.rule = Some(rule);
        model.set_free_values(state.best.as_ref().map_or(&state.free, |(.., free)| free));
        Ok(Report { stop: Some(stop), history: state.history.clone(), ..Report::default() })
    }

    /// Refits the other parameters on the held-out rows, if that was asked for.
    pub(crate) fn calibrate(
        &self,
        model: &mut Model<'_>,
        rows: &HeldOut<'_>,
        run: &mut Run<'_>,
    ) -> Result<(), GpError> {
        if self.calibrate && !run.interrupted { rows.calibrate(model, run) } else { Ok(()) }
    }

    /// Fills an empty checkpoint, or checks that a used one is of this run, and returns its rule.
    fn resume(
        &self,
        model: &Model<'_>,
        data: &Data,
        steps: usize,
        decay: f64,
        state: &mut Checkpoint,
    ) -> Result<Chain<Clip, Adam>, GpError> {
        let free = model.free_values();
        let settings = [self.batch_size as f64, steps as f64, self.rate, decay];
        let columns = data.x.col_iter().chain(data.y.col_iter());
        let numbers = columns.flat_map(|column| column.iter()).chain(&settings);
        let mut hasher = crc32fast::Hasher::new();
        numbers.for_each(|number| hasher.update(&number.to_le_bytes()));
        // The start's last bits depend on the machine, so only its leading digits count.
        model.values().iter().for_each(|value| hasher.update(format!("{value:.3e}").as_bytes()));
        hasher.update(model.kernel().to_string().as_bytes());
        let checksum = hasher.finalize();
        if state.rule.is_none() {
            let schedule = Schedule::WarmupCosine { peak: self.rate, warmup: steps / 20, steps };
            let adamw =
                Adam::new(schedule).with_weight_decay(decay).with_decay_mask(model.decay_mask());
            *state = Checkpoint {
                checksum,
                free: free.clone(),
                rule: Some(Clip::Norm(1.0).then(adamw)),
                ..Checkpoint::default()
            };
        }
        let best_fits = state
            .best
            .as_ref()
            .is_none_or(|(_, step, best)| best.len() == free.len() && *step < state.history.len());
        let rule = state
            .rule
            .clone()
            .filter(|_| state.checksum == checksum && state.free.len() == free.len() && best_fits);
        let rule = rule.ok_or(GpError::Setting(
            "the checkpoint is of other data, another model or other settings",
        ))?;
        rule.check(free.len()).map_err(GpError::Setting).map(|()| rule)
    }
}
