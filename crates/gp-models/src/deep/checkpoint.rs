use gp_kernels::Parameters;
use gp_optim::{Adam, Chain, Clip, Schedule, Update};

use super::Plan;
use crate::data::Data;
use crate::error::{GpError, require};
use crate::model::Model;

/// The training of a fit's networks so far. Save it after an interruption, and hand it to the same
/// fit to go on to the same result. See [`Training::with_checkpoint`](crate::Training::with_checkpoint).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    /// Of the data, the settings and the first starting model.
    pub(crate) checksum: u32,
    pub(crate) networks: Vec<NetworkState>,
    pub(crate) history: Vec<f64>,
    /// The held-out RMSE at the last check.
    pub(crate) error: Option<f64>,
    /// The best held-out score, and the step that reached it.
    pub(crate) best: Option<(f64, usize)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NetworkState {
    pub free: Vec<f64>,
    pub rule: Chain<Clip, Adam>,
    /// A running average of `free`, which is what is scored and kept. If it is empty, `free` itself is.
    pub average: Vec<f64>,
    /// What was scored at the best step. Until then it is empty.
    pub best: Vec<f64>,
}

impl NetworkState {
    fn new(model: &Model<'_>, plan: Plan) -> Self {
        let schedule =
            Schedule::WarmupCosine { peak: plan.rate, warmup: plan.steps / 20, steps: plan.steps };
        let adamw =
            Adam::new(schedule).with_weight_decay(plan.decay).with_decay_mask(model.decay_mask());
        let free = model.free_values();
        Self { average: free.clone(), free, rule: Clip::Norm(1.0).then(adamw), best: Vec::new() }
    }

    pub(super) fn current(&self) -> &[f64] {
        if self.average.is_empty() { &self.free } else { &self.average }
    }
}

impl Checkpoint {
    /// Fills an empty checkpoint, or checks that a used one is of this run. The first model trains on the `kept`
    /// rows of `data`.
    pub(super) fn resume(
        &mut self,
        models: &[&Model<'_>],
        data: &Data,
        kept: &Data,
        plan: Plan,
    ) -> Result<(), GpError> {
        // Such a run goes on with its one network, and its checksum covers only that one's rows.
        let is_of_first_format = matches!(&self.networks[..], [only] if only.average.is_empty());
        let checksum = if is_of_first_format {
            checksum(models[0], kept, &[], plan)
        } else {
            checksum(models[0], data, &data.known_noise, plan)
        };
        if self.networks.is_empty() {
            let networks = models.iter().map(|model| NetworkState::new(model, plan)).collect();
            *self = Self { checksum, networks, ..Self::default() };
        }
        let len = models[0].free_values().len();
        let fits = |own: &NetworkState| {
            own.free.len() == len
                && own.current().len() == len
                && own.best.len() == if self.best.is_some() { len } else { 0 }
        };
        require(
            self.checksum == checksum
                && (self.networks.len() == models.len() || is_of_first_format)
                && self.networks.iter().all(fits)
                && self.best.is_none_or(|(_, step)| step < self.history.len()),
            "the checkpoint is of other data, another model or other settings",
        )?;
        self.networks.iter().try_for_each(|own| own.rule.check(len).map_err(GpError::Setting))
    }
}

fn checksum(model: &Model<'_>, data: &Data, known_noise: &[f64], plan: Plan) -> u32 {
    let settings = [plan.batch_size as f64, plan.steps as f64, plan.rate, plan.decay];
    let columns = data.x.col_iter().chain(data.y.col_iter());
    let numbers = columns.flat_map(|column| column.iter()).chain(known_noise).chain(&settings);
    let mut hasher = crc32fast::Hasher::new();
    numbers.for_each(|number| hasher.update(&number.to_le_bytes()));
    // The start's last bits depend on the machine, so only its leading digits count.
    model.values().iter().for_each(|value| hasher.update(format!("{value:.3e}").as_bytes()));
    hasher.update(model.kernel().to_string().as_bytes());
    hasher.finalize()
}
