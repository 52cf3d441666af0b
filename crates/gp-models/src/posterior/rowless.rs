//! Posteriors that know their rows only through the inducing points.

use faer::Mat;
use gp_kernels::{Kernel, KernelError};
use gp_linalg::Threads;

use super::{Member, Part, Posterior, Report, Solved, State, Trend};
use crate::data::Data;
use crate::error::{GpError, require};
use crate::inference::sparse::{self, Distribution, Projector, Summary};
use crate::inference::{Jitter, Regression};
use crate::model::{Gp, Model, Observed};

impl<K: Kernel + Clone, L: Observed + Clone> Posterior<K, L> {
    /// A sparse posterior with only what prediction needs: its m inducing points, and an m × m matrix
    /// for each function. It predicts exactly as this one does, and saves and loads in a time that
    /// does not depend on the number of rows. Inducing points are usually some of the training inputs.
    /// Noise that is known by row is kept only at those points.
    ///
    /// The result cannot `append` or `sample_functions`. Other solvers need their rows, and are refused.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let x: Vec<f64> = (0..500).map(|i| f64::from(i) / 50.0).collect();
    /// let y: Vec<f64> = x.iter().map(|x| x.sin() + 0.1 * (1e3 * x * x).sin()).collect();
    /// let fit = Gp::default().with_solver(Solver::sparse()).fit(&x, &y)?;
    /// let small = fit.without_rows()?;
    /// assert_eq!(small.data().0.nrows(), 0);
    /// assert_eq!(small.predict([2.5])?, fit.predict([2.5])?);
    /// # Ok::<(), GpError>(())
    /// ```
    pub fn without_rows(&self) -> Result<Self, GpError> {
        let (model, state) = without_rows(&self.model, &self.state)?;
        let member = |member: &Member<K, L>| {
            let (model, state) = without_rows(&member.model, &member.state)?;
            Ok(Member { weight: member.weight, model, state })
        };
        let members = self.members.iter().map(member).collect::<Result<_, GpError>>()?;
        Ok(Self {
            members,
            intervals: self.intervals.clone(),
            findings: self.findings.clone(),
            ..Self::new(model, state)
        })
    }
}

fn without_rows<K: Kernel + Clone, L: Observed + Clone>(
    model: &Gp<K, L>,
    state: &State,
) -> Result<(Gp<K, L>, State), GpError> {
    require(
        state.report.solver == sparse::KIND,
        "only a sparse posterior can predict without its rows; fit it with `Solver::sparse()`",
    )?;
    let parts = state.solved(&model.0)?.parts.clone();
    let rowless = State::of_parts(&model.0, parts, state.report.clone());
    let mut model = model.clone();
    if model.0.observation.noise.known.is_some() && state.data.rows() > 0 {
        let z = rowless.known_inputs(&model.0, usize::MAX)?;
        model.0.observation.noise.known =
            Some(state.noise(&model.0, z.as_ref())?.into_iter().map(f64::sqrt).collect());
    }
    Ok((model, State { distribution: state.distribution.clone(), ..rowless }))
}

impl State {
    /// For a model that has inducing points.
    fn of_parts(model: &Model<'_>, parts: Vec<Part>, report: Report) -> Self {
        let regression = Regression {
            residuals: Mat::zeros(0, model.observation.columns()),
            noise: Mat::zeros(0, parts.len()),
        };
        let solved = Solved { parts, regression, sites: None, log_jacobian: 0.0 }.into();
        let columns = model.inducing.as_ref().map_or(0, |points| points.frame.len());
        Self { solved, ..Self::deferred(Data::none(columns), report) }
    }

    /// The posterior that has this summary and this trend for each of the model's problems.
    pub fn from_summaries(
        model: &Model<'_>,
        summaries: Vec<(Summary, Option<Trend>)>,
        mut report: Report,
    ) -> Result<Self, GpError> {
        let projector = projector(model, &mut report)?;
        let problems = model.likelihood().map_or(1, |likelihood| likelihood.latents());
        let targets = model.observation.columns() / problems;
        KernelError::check_size("summaries of the rows", problems, summaries.len())?;
        let part = |(summary, trend): (Summary, Option<Trend>)| {
            let size = projector.points.len();
            let functions = trend.as_ref().map_or(0, |trend| trend.shift.nrows());
            KernelError::check_size("rows of the weights", size, summary.weights.nrows())?;
            KernelError::check_size(
                "columns of the weights",
                targets + functions,
                summary.weights.ncols(),
            )?;
            KernelError::check_size("rows of the precision", size, summary.precision.size())?;
            trend
                .iter()
                .try_for_each(|trend| trend.check_shape(projector.points.columns(), targets))?;
            Ok(Part::of(projector.summarised(summary, model.jitter), trend))
        };
        let parts = summaries.into_iter().map(part).collect::<Result<_, GpError>>()?;
        Ok(Self::of_parts(model, parts, report))
    }

    /// The posterior under which the model's inducing values have this distribution.
    pub fn from_distribution(
        model: &Model<'_>,
        distribution: Distribution,
        mut report: Report,
    ) -> Result<Self, GpError> {
        let projector = projector(model, &mut report)?;
        let latents = model.observation.targets();
        distribution.check_shape(projector.points.len(), latents)?;
        let z = model.inducing.as_ref().expect("the projector has begun").matrix()?;
        let part = |c: usize| {
            let precision = distribution.factors[c].clone();
            let means = distribution.means.subcols(c, 1);
            let Some(basis) = model.basis(c) else {
                let solved = projector.posterior(means.to_owned(), precision, model.jitter);
                return Ok(Part::of(solved, None));
            };
            // The rows saw the basis through the inducing points. Training has already put the
            // coefficients at their optimum, so they only gain a variance.
            let mut whitened = basis.at(z.as_ref());
            projector.root.whiten(whitened.as_mut(), Threads::ONE);
            let explained = &whitened - precision.solve(whitened.as_ref())?;
            let gram = Threads::ONE.product(whitened.transpose(), explained.as_ref());
            let no_pull = -&basis.offsets;
            let trend = Some(Trend::new(basis, gram.as_ref(), no_pull.as_ref())?);
            let solved =
                projector.posterior(faer::concat![[means, explained]], precision, model.jitter);
            Ok(Part::of(solved, trend))
        };
        let parts = (0..latents).map(part).collect::<Result<_, GpError>>()?;
        Ok(Self { distribution: Some(distribution), ..Self::of_parts(model, parts, report) })
    }
}

/// Checks the model, factorises its inducing points, and notes both in the report.
fn projector(model: &Model<'_>, report: &mut Report) -> Result<Projector, GpError> {
    model.check()?;
    let mut projector = Projector::new(model.budget);
    let jitter = Jitter::new(model.jitter, report.jitter);
    report.jitter = projector.begin(model.kernel(), model.inducing.as_ref(), jitter)?;
    report.solver = sparse::KIND;
    model.check_shape(projector.points.columns(), model.observation.columns())?;
    Ok(projector)
}
