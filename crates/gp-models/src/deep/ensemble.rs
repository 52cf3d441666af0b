//! Several networks, from their start to their weight.

use gp_kernels::{Kernel, Param};

use super::descent::descend;
use super::folds::{Fold, Miss};
use super::scorer::Scorer;
use super::{Checkpoint, Constraint, Plan, calibration, stacking};
use crate::data::Data;
use crate::error::GpError;
use crate::inference::Solver;
use crate::model::{Components, GaussianNoise, Model, Observed, Spec};
use crate::observation::Noise;
use crate::posterior::Report;
use crate::training::Run;
use crate::watch::Watch;

/// Folds are scored given all their other rows, which is costly, until this many rows have been.
const SCORED_ROWS: usize = 1000;

/// Past twice this many rows, two models are first compared given so many. A lead of this many nats a
/// row there is decisive.
const SCREENING_ROWS: usize = 4000;
const DECISIVE_LEAD: f64 = 0.7;

/// The Gaussian regression that a model's network is trained on.
///
/// Under a likelihood its targets are the guesses of the latent functions. They share one factorisation,
/// where sites would take several for each function and batch.
pub(crate) fn as_regression<K: Clone, L: Observed + Clone>(
    model: &Spec<(K, L)>,
    data: &Data,
) -> (Spec<(K, GaussianNoise)>, Data) {
    let mut regression = model.clone().map_components(|(kernel, _)| (kernel, GaussianNoise));
    let mut data = data.clone();
    if model.components.1.as_likelihood().is_some() {
        let scales = vec![Param::fixed(1.0); data.guesses.ncols() - 1];
        regression.observation.noise = Noise::learned();
        regression.observation.scales = scales;
        regression.solver = Solver::Auto;
        regression.inducing = None;
        data.y = data.guesses.clone();
    }
    (regression, data)
}

/// Networks that have been trained on a regression, each without its own fold.
pub(crate) struct Networks<K> {
    pub models: Vec<Spec<(K, GaussianNoise)>>,
    pub report: Report,
    folds: Vec<Fold>,
    data: Data,
    plan: Plan,
}

impl<K: Kernel + Clone> Networks<K> {
    /// `models` have started, and `data` are the regression's.
    pub fn train(
        mut models: Vec<Spec<(K, GaussianNoise)>>,
        data: Data,
        plan: Plan,
        checkpoint: Option<&mut Checkpoint>,
        constrain: &Constraint<'_>,
        run: &mut Run<'_>,
    ) -> Result<Self, GpError> {
        let mut folds = Fold::all(&data, plan, models[0].seed);
        let mut unkept = Checkpoint::default();
        let state = checkpoint.unwrap_or(&mut unkept);
        state.resume(
            &models.iter().map(Spec::erased).collect::<Vec<_>>(),
            &data,
            &folds[0].kept,
            plan,
        )?;
        models.truncate(state.networks.len());
        folds.truncate(state.networks.len());
        let erased = models.iter_mut().map(|model| model as &mut Model<'_>).collect();
        let report = descend(erased, &folds, plan, state, constrain, run)?;
        Ok(Self { models, report, folds, data, plan })
    }

    /// Calibrates them, and gives each the likelihood of `original`, which has started from `data`.
    pub fn calibrate<L: Observed + Clone>(
        self,
        original: &Spec<(K, L)>,
        data: &Data,
        run: &mut Run<'_>,
    ) -> Result<Ensemble<(K, L)>, GpError> {
        let Self { mut models, report, folds, plan, .. } = self;
        let calibrates = plan.calibrates && !run.interrupted;
        if calibrates {
            calibration::refit(
                &mut models,
                &folds,
                &self.data,
                original.likelihood().is_some(),
                run,
            )?;
            // A class's probability holds the doubt at a jump already.
            if original.likelihood().is_none_or(|likelihood| likelihood.classes().is_none()) {
                calibration::shorten_last(&mut models);
            }
        }
        // Inducing points that were chosen for another kernel would not suit these.
        let mut original = Spec { priors: None, ..original.clone() };
        original.inducing.take_if(|points| !points.given);
        let observed = &original.components.1;
        let convert = |model: Spec<(K, GaussianNoise)>| match observed.as_likelihood() {
            Some(_) => original.clone().map_components(|(_, own)| (model.components.0, own)),
            None => model.map_components(|(kernel, _)| (kernel, observed.clone())),
        };
        let folds = folds
            .iter()
            .take(SCORED_ROWS.div_ceil(plan.held_rows))
            .map(|fold| fold.of(data))
            .collect();
        let models = models.into_iter().map(convert).collect();
        let mut ensemble = Ensemble { models, report, folds, log_densities: None };
        if calibrates && !run.interrupted {
            ensemble.log_densities = unless_stopped(run, |watch| ensemble.adjust(watch))?;
        }
        Ok(ensemble)
    }
}

/// Calibrated models, which are to be averaged with equal weights.
pub(crate) struct Ensemble<C> {
    pub models: Vec<Spec<C>>,
    pub report: Report,
    /// Those that are scored.
    folds: Vec<Fold>,
    /// Of those folds' rows, if they are known yet.
    log_densities: Option<Vec<f64>>,
}

impl<C: Components + Clone> Ensemble<C> {
    /// The last step of calibration. With Gaussian noise it predicts from all the kept rows, by the model's solver.
    fn adjust(&mut self, watch: &Watch) -> Result<Vec<f64>, GpError> {
        if self.models[0].likelihood().is_some() {
            return Scorer::new(&self.models[0], &self.folds).calibrate(&mut self.models, watch);
        }
        let mut misses =
            self.misses(self.models.iter(), |fold, model| fold.misses(model, watch))?;
        calibration::suit_noise(&mut self.models, &mut misses);
        calibration::suit_coverage(&mut self.models, &misses, self.folds[0].held.x.subrows(0, 1))?;
        Ok(stacking::robust_log_densities(&misses))
    }

    fn misses<'a>(
        &'a self,
        models: impl Iterator<Item = &'a Spec<C>>,
        of: impl Fn(&Fold, &Spec<C>) -> Result<Vec<Miss>, GpError>,
    ) -> Result<Vec<Miss>, GpError> {
        let each = self.folds.iter().zip(models).map(|(fold, model)| of(fold, model));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn log_densities<'a>(
        &'a self,
        models: impl Iterator<Item = &'a Spec<C>>,
        watch: &Watch,
    ) -> Result<Vec<f64>, GpError> {
        if self.models[0].likelihood().is_some() {
            return Scorer::new(&self.models[0], &self.folds).log_densities(models, watch);
        }
        Ok(stacking::robust_log_densities(
            &self.misses(models, |fold, model| fold.misses(model, watch))?,
        ))
    }

    /// The weight that they have together beside `other`. After a stop it is 1.
    pub fn weight_beside(&self, other: &Spec<C>, run: &mut Run<'_>) -> Result<f64, GpError> {
        run.begin("weighing the networks against the plain model");
        let weigh = |watch: &Watch| {
            if self.leads_decisively(other, watch)? {
                return Ok(1.0);
            }
            let own = self
                .log_densities
                .clone()
                .map_or_else(|| self.log_densities(self.models.iter(), watch), Ok)?;
            Ok(stacking::weight(&own, &self.log_densities(std::iter::repeat(other), watch)?))
        };
        Ok(unless_stopped(run, weigh)?.unwrap_or(1.0))
    }

    /// Whether a sample settles the matter, and so spares `other` a long solve.
    fn leads_decisively(&self, other: &Spec<C>, watch: &Watch) -> Result<bool, GpError> {
        if other.likelihood().is_some() || self.folds[0].kept.rows() <= 2 * SCREENING_ROWS {
            return Ok(false);
        }
        let given_sample = |fold: &Fold, model: &Spec<C>| {
            fold.misses_given(model, &fold.context(model, SCREENING_ROWS), watch)
        };
        let own = stacking::robust_log_densities(&self.misses(self.models.iter(), given_sample)?);
        let others =
            stacking::robust_log_densities(&self.misses(std::iter::repeat(other), given_sample)?);
        let lead = own.iter().sum::<f64>() - others.iter().sum::<f64>();
        Ok(lead > DECISIVE_LEAD * own.len() as f64)
    }
}

/// Runs a job that may be long. `None` if the fit is stopped.
fn unless_stopped<T: Send>(
    run: &mut Run<'_>,
    job: impl FnOnce(&Watch) -> Result<T, GpError> + Send,
) -> Result<Option<T>, GpError> {
    if run.interrupted {
        return Ok(None);
    }
    match run.attend(f64::INFINITY, false, job) {
        Err(_) if run.interrupted => Ok(None),
        outcome => outcome.map(Some),
    }
}
