//! A model that is chosen from the training rows.
//!
//! Gross outliers are set aside. The default model is trained on a few rows that stand for all (`trials`), and then
//! changed one part at a time (`design`), for as long as its evidence grows (`moves`, `seasons`). Evidence says little about
//! points far from the data, so rivals that differ there are judged on held-out spans or regions (`rivals`). The
//! result is trained on all the rows, and described (`describe`).

mod builder;
mod describe;
mod design;
mod moves;
mod outputs;
mod rivals;
mod seasons;
mod trials;

use std::time::Instant;

pub use builder::Automatic;
use builder::Open;
use design::Design;
use faer::ColRef;
use gp_kernels::Correlated;
use trials::Trials;

use crate::any::AnyKernel;
use crate::data::{AsMatrix, Data};
use crate::deep::{as_regression, has_network};
use crate::error::{GpError, require};
use crate::fit::{Training, conclude, fit_distinct_rows};
use crate::model::{GaussianNoise, Gp, Observed, Spec};
use crate::outliers::Screened;
use crate::posterior::{Finding, Posterior};
use crate::training::Run;

/// With fewer rows than this, or than so many for each column, models cannot be told apart.
const FEWEST_ROWS: usize = 16;
const ROWS_A_COLUMN: usize = 10;

/// The trials leave a series close to its optimum. Further steps than these would only creep along its ridges.
const FINAL_SERIES_STEPS: usize = 15;

impl<L: Observed + Clone> Automatic<L> {
    /// Chooses a model, trains it, and conditions on the data. Several columns of `y` are
    /// [correlated outputs](Gp::with_correlated_outputs), unless there is a likelihood.
    pub fn fit(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
    ) -> Result<Posterior<AnyKernel, L>, GpError> {
        self.fit_with(x, y, Training::default())
    }

    /// [`Self::fit`], with a progress callback, or another number of starts or of steps.
    pub fn fit_with(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        mut training: Training<'_>,
    ) -> Result<Posterior<AnyKernel, L>, GpError> {
        let (x, y) = (x.as_matrix(), y.as_matrix());
        require(
            training.minimiser.is_none() && !training.run.is_plain && !has_network(&self.model.0),
            "an automatic fit needs the default training and its priors, and takes no network",
        )?;
        training.refuse_network()?;
        let deadline = self.time_budget.and_then(|budget| Instant::now().checked_add(budget));
        let mut model = self.for_targets(y.ncols()).0;
        let screened = if self.sets_outliers_aside && model.observation.noise.std.is_left_to_data()
        {
            Screened::new(x, y, model.observation.is_long)?
        } else {
            Screened::default()
        };
        let [x, y] = screened.rest().unwrap_or([x, y]);
        if model.observation.is_long
            && let Some(kernel) = self.kernel_for_outputs(x, y, deadline, &mut training.run)
        {
            model.components.0 = Correlated::new(kernel).into();
        }
        let (mut model, data) =
            model.observe(x, y).map_err(|error| screened.in_given_rows(error))?;
        model.integrates_mean = true;
        model.check_solver(&data)?;
        if model.likelihood().is_none() {
            let mut fit = fit_distinct_rows(&model, data, |rows| {
                self.fit_rows(&model, rows, deadline, &mut training.run)
            })?;
            let rows = screened.outliers;
            fit.findings.extend((!rows.is_empty()).then_some(Finding::Outliers { rows }));
            return Ok(fit);
        }

        // Classes leave guesses that say little of the function's shape.
        let has_classes = model.likelihood().is_some_and(|own| own.classes().is_some());
        if has_classes || !self.open.kernel || !has_room(&data) {
            return self.model.fit_with(x, y, training);
        }
        let (regression, guesses) = as_regression(&model, &data);
        let mut trials = Trials::new(self.open, deadline, &mut training.run, &guesses);
        let first = trials.first(&regression)?;
        let design = trials.improve(first);
        let design = trials.rivals(design).remove(0).1;
        let is_late = trials.is_late;
        let mut chosen = self.model.clone();
        if !design.is_plain() {
            chosen.0.components.0 = design.model.components.0.clone();
            training.run.starts.get_or_insert(1);
        }
        let mut fit = chosen.fit_with(x, y, training)?;
        fit.findings = describe::findings(&fit, &design, data.x.as_ref(), 1, is_late)?;
        Ok(fit)
    }

    /// The model to start from, for this many columns of `y`.
    fn for_targets(&self, columns: usize) -> Gp<AnyKernel, L> {
        let mut model = self.model.clone();
        if columns > 1 && model.0.likelihood().is_none() && !model.0.observation.is_long {
            model.0.components.0 = Correlated::new(model.0.components.0).into();
            model.0.observation.is_long = true;
        }
        model
    }

    fn fit_rows(
        &self,
        unstarted: &Spec<(AnyKernel, L)>,
        data: Data,
        deadline: Option<Instant>,
        run: &mut Run<'_>,
    ) -> Result<Posterior<AnyKernel, L>, GpError> {
        if !has_room(&data) || data.is_constant() {
            return crate::fit::search(unstarted, data, run);
        }
        let gaussian = unstarted.clone().map_components(|(kernel, _)| (kernel, GaussianNoise));
        let only_transform = Open { kernel: false, mean: false, noise: false, ..self.open };
        let open = if unstarted.observation.is_long { only_transform } else { self.open };
        let mut trials = Trials::new(open, deadline, run, &data);
        let first = trials.first(&gaussian)?;
        let design = trials.improve(first);
        let design = trials.suit_noise(design)?;
        let rivals = trials.rivals(design);
        let is_late = trials.is_late;

        if trials.is_series && !is_late {
            run.max_steps.get_or_insert(FINAL_SERIES_STEPS);
        }
        let mut fit: Option<Posterior<AnyKernel, L>> = None;
        let mut share = 0.0;
        let mut kinds = 0;
        for (weight, Design { model, .. }) in &rivals {
            let observed = unstarted.components.1.clone();
            let mut model = model.clone().map_components(|(kernel, _)| (kernel, observed));
            let report = run.train_from_start(&mut model, &data)?;
            let report = run.finish_search(&mut model, &data, report)?;
            let own = conclude(model, data.clone(), report, run)?;
            match &mut fit {
                Some(_) if run.interrupted => break,
                Some(fit) => fit.mix_with(own, share / (share + weight))?,
                None => fit = Some(own),
            }
            share += weight;
            kinds += 1;
        }
        let mut fit = fit.expect("there is a first rival");
        fit.findings = describe::findings(&fit, &rivals[0].1, data.x.as_ref(), kinds, is_late)?;
        Ok(fit)
    }
}

/// From the least of the values to the greatest.
fn span(values: ColRef<'_, f64>) -> f64 {
    values.max().unwrap_or(0.0) - values.min().unwrap_or(0.0)
}

fn has_room(data: &Data) -> bool {
    data.rows() >= FEWEST_ROWS.max(ROWS_A_COLUMN * data.x.ncols())
}
