//! Held-out rows under a likelihood. The networks were trained and calibrated on guesses of its latent
//! functions, so what is left to find is the size of those functions, and the likelihood's own parameters.

use gp_kernels::{Parameters, Role};

use super::folds::Fold;
use crate::data::Data;
use crate::error::GpError;
use crate::model::{Components, Model, Slot, Spec};
use crate::sites::Sites;
use crate::watch::Watch;

/// Held-out rows are predicted from as many others as cost what these Gaussian ones do.
const CONTEXT_ROWS_WITH_SITES: usize = 2000;

/// A move is repeated up to this many times, while it gains this many nats a row, and so many in all.
const MOST_REPEATS: usize = 12;
const LEAST_GAIN: f64 = 2e-3;
const LEAST_NATS: f64 = 1.0;

/// The factors of a move. A likelihood is far more sensitive to its own parameters than to the kernel's.
const OWN_FACTOR: f64 = 1.3;
const KERNEL_FACTOR: f64 = 3.0;

#[derive(Clone, Copy)]
enum Move {
    /// The likelihood's parameter at this place in the full layout.
    Own(usize),
    /// Lengthscales and variances together, which keeps the function's slopes and makes it more linear.
    Straighten,
    Variance,
}

impl Move {
    fn all(model: &Model<'_>) -> Vec<Self> {
        let first_own =
            model.parameter_count() - model.likelihood().map_or(0, |own| own.parameter_count());
        let own =
            model.slots().into_iter().filter(|slot| slot.full >= first_own && slot.free.is_some());
        // A mean rate grows as exp(variance / 2), and held-out densities hardly notice that.
        let is_of_counts = model.likelihood().is_some_and(|own| own.is_of_counts());
        let straighten = (!is_of_counts).then_some(Self::Straighten);
        own.map(|slot| Self::Own(slot.full)).chain(straighten).chain([Self::Variance]).collect()
    }

    /// The parameter's value after the move, forward or backward.
    fn value(self, slot: &Slot<'_>, direction: f64) -> f64 {
        let value = slot.param.value();
        let factor = match (self, slot.role) {
            (Self::Own(full), _) if full == slot.full => OWN_FACTOR,
            (Self::Straighten, Role::Variance) => KERNEL_FACTOR * KERNEL_FACTOR,
            (Self::Straighten, Role::Lengthscale) | (Self::Variance, Role::Variance) => {
                KERNEL_FACTOR
            }
            _ => return value,
        };
        if slot.param.is_signed() {
            return value + direction * factor.ln() * slot.param.anchor_and_step().1;
        }
        value * factor.powf(direction)
    }
}

/// It keeps each fold's context and sites from one call to the next.
pub(super) struct Scorer<'a> {
    folds: Vec<(&'a Fold, Data, Option<Sites>)>,
}

impl<'a> Scorer<'a> {
    pub fn new(model: &Model<'_>, folds: &'a [Fold]) -> Self {
        Self {
            folds: folds
                .iter()
                .map(|fold| (fold, fold.context(model, CONTEXT_ROWS_WITH_SITES), None))
                .collect(),
        }
    }

    /// Of each fold's rows, under its own model.
    pub fn log_densities<'m, C: Components + 'm>(
        &mut self,
        models: impl Iterator<Item = &'m Spec<C>>,
        watch: &Watch,
    ) -> Result<Vec<f64>, GpError> {
        let mut all = Vec::new();
        for ((fold, context, sites), model) in self.folds.iter_mut().zip(models) {
            all.extend(fold.log_densities(model, context, sites, watch)?);
        }
        Ok(all)
    }

    /// Guesses can call for a variance so large that sites cannot settle under it. It is cut until they do.
    fn first_log_densities<C: Components + Clone>(
        &mut self,
        models: &mut [Spec<C>],
        watch: &Watch,
    ) -> Result<Vec<f64>, GpError> {
        for _ in 0..MOST_REPEATS {
            if let Ok(densities) = self.log_densities(models.iter(), watch) {
                return Ok(densities);
            }
            watch.check()?;
            models
                .iter_mut()
                .for_each(|model| *model = model.moved(|slot| Move::Variance.value(slot, -1.0)));
        }
        self.log_densities(models.iter(), watch)
    }

    /// Takes each move in turn, in whichever direction the held-out rows gain. Returns their log-densities.
    pub fn calibrate<C: Components + Clone>(
        &mut self,
        models: &mut Vec<Spec<C>>,
        watch: &Watch,
    ) -> Result<Vec<f64>, GpError> {
        let mean = |densities: &[f64]| densities.iter().sum::<f64>() / densities.len() as f64;
        let mut best = self.first_log_densities(models, watch)?;
        let least_gain = LEAST_GAIN.max(LEAST_NATS / best.len() as f64);
        for step in Move::all(&models[0]) {
            let before = mean(&best);
            for direction in [1.0, -1.0] {
                for _ in 0..MOST_REPEATS {
                    let moved = |model: &Spec<C>| model.moved(|slot| step.value(slot, direction));
                    let trial: Vec<_> = models.iter().map(moved).collect();
                    let outcome = self.log_densities(trial.iter(), watch);
                    watch.check()?;
                    // A move that the sites cannot follow is not taken.
                    let Some(own) = outcome.ok().filter(|own| mean(own) > mean(&best) + least_gain)
                    else {
                        break;
                    };
                    *models = trial;
                    best = own;
                }
                if mean(&best) > before {
                    break;
                }
            }
        }
        Ok(best)
    }
}
