//! A model's verbs, and which way of training each model takes.

mod conclude;
mod settings;

use conclude::measure_uncertainty;
pub(crate) use conclude::{conclude, conclude_ensemble};
use gp_kernels::Kernel;
pub use settings::Training;

use crate::batches;
use crate::copies::Copies;
use crate::data::{AsMatrix, Data, check_columns};
use crate::deep::{
    NetworkTraining, Networks, as_regression, check_weights, free_weights, has_network,
};
use crate::error::{GpError, require};
use crate::inference::Task;
use crate::likelihood::Likelihood;
use crate::model::{Gp, Model, Observed, Spec};
use crate::objective::{Evaluator, Evidence};
use crate::posterior::{Posterior, Report, State};
use crate::training::policy::{FINAL_GAIN, MOST_ROWS_WITH_SITES, REFIT_STARTS, SITE_SHARE};
use crate::training::{AnyMinimiser, Run};
use crate::watch::UNWATCHED;

impl<K: Kernel + Clone, L: Observed + Clone> Gp<K, L> {
    /// Trains the parameters, and conditions on the data. `x` and `y` have a row for each point.
    ///
    /// Several starts are tried on samples of the rows, and the best is refined on all of them.
    /// Automatic parameters get priors, and on few rows the posterior averages over them. A
    /// kernel with a network is trained as [`NetworkTraining`](crate::NetworkTraining) says. Otherwise,
    /// more than 50,000 rows under a likelihood are trained [on batches](crate::BatchTraining), unless
    /// the solver is [`Solver::Neighbours`](crate::Solver::Neighbours).
    pub fn fit(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Posterior<K, L>, GpError> {
        self.fit_with(x, y, Training::default())
    }

    /// [`Self::fit`], with other settings, an optimiser of your choice or a progress callback.
    pub fn fit_with<'a>(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        training: impl Into<Training<'a>>,
    ) -> Result<Posterior<K, L>, GpError> {
        let mut training = training.into();
        check_weights(&self.0, free_weights(&self.0) as f64)?;
        let (mut model, data) = self.0.observe(x.as_matrix(), y.as_matrix())?;
        model.integrates_mean = training.minimiser.is_none() && !training.run.is_plain;
        model.check_solver(&data)?;
        if model.erased().task(&data).on_batches
            || training.minimiser.is_none() && needs_batches(&model, &data)?
        {
            return fit_on_batches(&model, data, training);
        }
        if let Some(mut minimiser) = training.minimiser.take() {
            let mut model = model.started(&data, 0)?;
            let report = run_minimiser(&mut model, &data, &mut *minimiser, &mut training)?;
            return conclude(model, data, report, &mut training.run);
        }
        if has_network(&model) {
            return fit_distinct_rows(&model, data, |rows| {
                fit_networks(&model, rows, &mut training)
            });
        }
        training.refuse_network()?;
        fit_distinct_rows(&model, data, |rows| search(&model, rows, &mut training.run))
    }

    /// Conditions on the data at the current parameters, without training. Automatic parameters
    /// take their starting values.
    pub fn condition(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
    ) -> Result<Posterior<K, L>, GpError> {
        let (mut model, data) = self.0.observe(x.as_matrix(), y.as_matrix())?;
        let drops = model.erased().drops_copies();
        let (data, copies) = if drops { Copies::separate(data) } else { (data, None) };
        Model::start(&mut model, &data, 0)?;
        if model.distribution.is_some() {
            Model::settle_solver(&mut model, &data, &UNWATCHED)?;
        }
        let Some(given) = model.distribution.take() else {
            return Ok(
                conclude(model, data, Report::default(), &mut Run::default())?.with_copies(copies)
            );
        };
        let report = Report {
            log_marginal_likelihood: batches::evidence(&model, &given, &data)?.value,
            ..Report::default()
        };
        model.batches.get_or_insert_default();
        let state = State::from_distribution(&model, given, report)?;
        Ok(Posterior::new(Gp(model), state))
    }

    /// The log marginal likelihood and its gradient, at the current parameters. With inducing
    /// points or a likelihood, it is the evidence lower bound.
    pub fn log_marginal_likelihood(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
    ) -> Result<Evidence, GpError> {
        let (model, data) = self.0.prepare(x.as_matrix(), y.as_matrix())?;
        if let Some(given) = &model.distribution {
            return batches::evidence(&model, given, &data);
        }
        let mut evaluator = Evaluator::new(
            &model,
            model.solver,
            Task { leave_one_out: false, ..model.erased().task(&data) },
        )?;
        evaluator.with_errors = true;
        evaluator.evaluate(&model, &data, &UNWATCHED).map(|()| evaluator.evidence)
    }
}

impl<K: Kernel + Clone, L: Likelihood + Clone> Gp<K, L> {
    /// The evidence lower bound, which is what [`Self::log_marginal_likelihood`] gives under a
    /// likelihood: at the best distribution, or at the one that was [given](Self::with_distribution).
    pub fn elbo(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Evidence, GpError> {
        self.log_marginal_likelihood(x, y)
    }
}

impl<K: Kernel + Clone, L: Observed + Clone> Posterior<K, L> {
    /// Fits its model to new data, such as the old with some rows added, starting from where this fit
    /// ended. Three fresh starts guard against an optimum that the new rows have outdated, and one of
    /// them changes with the number of rows. `fit.model().fit` tries every start, and takes longer.
    /// A fit by maximum likelihood is refitted by maximum likelihood. A network is refused, and so is an automatic fit that has findings.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let x: Vec<f64> = (0..20).map(|i| f64::from(i) / 3.0).collect();
    /// let y: Vec<f64> = x.iter().map(|x| x.sin()).collect();
    /// let mut fit = Gp::default().fit(&x[..5], &y[..5])?;
    /// for rows in 6..=20 {
    ///     fit = fit.refit(&x[..rows], &y[..rows])?;
    /// }
    /// assert!((fit.predict([4.5])?.mean[0] - 4.5f64.sin()).abs() < 0.01);
    /// # Ok::<(), GpError>(())
    /// ```
    pub fn refit(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Self, GpError> {
        self.refit_with(x, y, Training::default())
    }

    /// [`Self::refit`], with other settings or a progress callback.
    pub fn refit_with(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        mut training: Training<'_>,
    ) -> Result<Self, GpError> {
        let is_long = self.model.0.observation.is_long;
        check_columns(self.state.data.x.ncols() - usize::from(is_long), x.as_matrix())?;
        require(
            self.findings.is_empty(),
            "an automatic fit's model was chosen for its own rows; call `Gp::automatic().fit` again, or `append`",
        )?;
        training.run.is_plain |= self.state.report.stop.is_some() && !self.model.0.integrates_mean;
        if training.minimiser.is_none() {
            require(
                !has_network(&self.model.0),
                "a trained network has seen the rows that would judge it; fit afresh, `append`, or freeze it",
            )?;
            training.run.starts.get_or_insert(REFIT_STARTS);
        }
        self.model.fit_with(x, y, training)
    }
}

fn needs_batches(model: &Model<'_>, data: &Data) -> Result<bool, GpError> {
    Ok(model.likelihood().is_some()
        && !has_network(model)
        && data.rows() > MOST_ROWS_WITH_SITES
        && model.profile(data)?.inducing.is_some())
}

/// Batches that the user did not ask for give way to neighbours, where the automatic choice takes those.
fn fit_on_batches<K: Kernel + Clone, L: Observed + Clone>(
    unstarted: &Spec<(K, L)>,
    data: Data,
    mut training: Training<'_>,
) -> Result<Posterior<K, L>, GpError> {
    let rows = data.rows();
    let (data, copies) = Copies::separate(data);
    training.refuse_network()?;
    require(
        training.minimiser.is_none(),
        "training on batches has its own optimiser; see `BatchTraining` and `Trainer`",
    )?;
    let mut model = if unstarted.distribution.is_some() || has_network(unstarted) {
        training.refuse_starts()?;
        unstarted.started(&data, 0)?
    } else {
        let mut model = training.run.find_start(unstarted, &data)?;
        if model.erased().may_take_neighbours(&data) && !training.run.interrupted {
            training.run.choose_inducing(&mut model, &data)?;
        }
        model.inducing.take_if(|points| !points.given);
        model
    };
    if model.takes_neighbours {
        let report = training.run.train_from_start(&mut model, &data)?;
        return Ok(conclude(model, data, report, &mut training.run)?.with_copies(copies));
    }
    model.batches.get_or_insert_default();
    let mut state = batches::train(&mut model, &data, &mut training.run)?;
    state.report.copies = rows - data.rows();
    let uncertainty = measure_uncertainty(&mut model, &data, &state.report, &mut training.run);
    let mut fit =
        Posterior { intervals: uncertainty.intervals, ..Posterior::new(Gp(model), state) };
    fit.record_mean_intervals()?;
    // An automatic choice of batches is no setting of the user's.
    fit.model.0.batches = unstarted.batches;
    Ok(fit)
}

/// Runs the user's own minimiser on all the rows: once, unless its neighbours must be chosen again.
fn run_minimiser(
    model: &mut Model<'_>,
    data: &Data,
    minimiser: &mut dyn AnyMinimiser,
    training: &mut Training<'_>,
) -> Result<Report, GpError> {
    training.refuse_network()?;
    let run = &mut training.run;
    require(
        run.max_steps.is_none() && run.starts.is_none_or(|starts| starts <= 1),
        "an optimiser of your own has one start, and its own number of steps",
    )?;
    let noise = &model.observation.noise;
    require(
        !noise.may_vary || noise.pattern.is_some(),
        "only the default training learns how the noise varies",
    )?;
    model.settle_solver(data, &UNWATCHED)?;
    let profile = model.profile(data)?;
    require(
        !(minimiser.avoids_failures() && profile.is_noisy),
        "a line search cannot use the iterative solver's noisy gradient; use the default training, Adam or Cholesky",
    )?;
    run.begin("training");
    let mut round = |run: &mut Run<'_>, model: &mut Model<'_>| {
        let mut evaluator = Evaluator::own(model, data)?;
        evaluator.site_tolerance = SITE_SHARE * FINAL_GAIN;
        run.train(model, data, evaluator, minimiser)
    };
    if profile.has_neighbours {
        run.in_neighbour_rounds(model, data, round)
    } else {
        round(run, model)
    }
}

/// Trains the user's network several times from its one start, each time without other rows.
fn fit_networks<K: Kernel + Clone, L: Observed + Clone>(
    unstarted: &Spec<(K, L)>,
    data: Data,
    training: &mut Training<'_>,
) -> Result<Posterior<K, L>, GpError> {
    training.refuse_starts()?;
    let run = &mut training.run;
    let model = unstarted.started(&data, 0)?;
    let settings =
        training.network.unwrap_or(NetworkTraining::for_table(data.rows(), data.x.ncols()));
    let Some(plan) = settings.plan(&model, free_weights(&model), &data, run)? else {
        return conclude(model, data, Report::default(), run);
    };
    let (regression, rows) = as_regression(unstarted, &data);
    let models = vec![regression.started(&rows, 0)?; plan.networks];
    let networks =
        Networks::train(models, rows, plan, training.checkpoint.take(), &|_, _| {}, run)?;
    conclude_ensemble(networks.calibrate(&model, &data, run)?, &data, run)
}

/// The default search, and then conditioning.
pub(crate) fn search<K: Kernel + Clone, L: Observed + Clone>(
    unstarted: &Spec<(K, L)>,
    data: Data,
    run: &mut Run<'_>,
) -> Result<Posterior<K, L>, GpError> {
    let (model, report) = run.search(unstarted, &data)?;
    conclude(model, data, report, run)
}

/// Fits the rows that are no copies of others. Under a noise that the user has fixed, every row counts.
pub(crate) fn fit_distinct_rows<K, L>(
    unstarted: &Model<'_>,
    data: Data,
    fit: impl FnOnce(Data) -> Result<Posterior<K, L>, GpError>,
) -> Result<Posterior<K, L>, GpError> {
    // Copies would collapse a learned noise from any start.
    let drops = unstarted.drops_copies() || !unstarted.observation.noise.std.is_fixed();
    let (data, copies) = if drops { Copies::separate(data) } else { (data, None) };
    Ok(fit(data)?.with_copies(copies))
}
