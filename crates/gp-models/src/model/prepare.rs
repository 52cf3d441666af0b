//! From a model and data to the problems that its solvers are given.

use faer::{Mat, MatRef};
use gp_kernels::{KernelError, Param, Parameters, Start, Survey};

use super::{Components, Model, Objective, Spec};
use crate::data::Data;
use crate::error::{GpError, check_each, require};
use crate::inference::sparse::InducingPoints;
use crate::inference::{Inference, Jitter, Problem, Profile, Regression, Task};
use crate::observation::{Basis, Noise, Observation, lengthen};
use crate::sites::{Approximation, Sites, TYPICAL_ITERATIONS};
use crate::watch::Watch;

impl<C: Components + Clone> Spec<C> {
    /// Checks the data, and returns it with a copy of the model whose likelihood has started from it.
    pub fn observe(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<(Self, Data), GpError> {
        let mut model = Self { takes_neighbours: false, ..self.clone() };
        model.observation.noise.takes_median = false;
        if model.observation.is_long {
            model.observation.shape(y.ncols());
        }
        let mut data = model.erased().data(x, y)?;
        if let Some(guesses) = Model::start_likelihood(&mut model, &data) {
            model.likelihood().map(Parameters::validate).transpose()?;
            data.guesses = guesses;
            model.observation.noise = Noise::fixed(0.0);
            model.observation.scales = vec![Param::fixed(1.0); data.guesses.ncols() - 1];
        }
        Ok((model, data))
    }

    /// A copy whose automatic parameters have the values of one start.
    pub fn started(&self, data: &Data, attempt: usize) -> Result<Self, GpError> {
        self.surveyed(data, attempt, &Survey::default())
    }

    /// The same, for one of several starts that share what they find in the data.
    pub fn surveyed(&self, data: &Data, attempt: usize, survey: &Survey) -> Result<Self, GpError> {
        let mut model = self.clone();
        Model::start_with(&mut model, data, attempt, survey.clone()).map(|()| model)
    }

    /// Whether its solver can serve this data, for a model that may not have started.
    pub fn check_solver(&self, data: &Data) -> Result<(), GpError> {
        // Correlated outputs have no kernel to show until they have started.
        let started = self.observation.is_long.then(|| self.started(data, 0)).transpose()?;
        started.as_ref().unwrap_or(self).erased().profile(data).map(drop)
    }

    /// A copy that has kept nothing from the rows of an earlier fit, and whose likelihood has started from `data`.
    pub fn forgotten(&self, data: &Data) -> Self {
        let mut fresh = self.clone();
        fresh.forget();
        Model::start_likelihood(&mut fresh, data);
        fresh
    }

    /// The model and the data, ready to be used without training.
    pub fn prepare(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<(Self, Data), GpError> {
        let (mut model, data) = self.observe(x, y)?;
        Model::start(&mut model, &data, 0)?;
        Model::settle_solver(&mut model, &data, &crate::watch::UNWATCHED)?;
        Ok((model, data))
    }
}

impl Model<'_> {
    /// Checks that these are data which the model can have. Correlated outputs take their long form.
    pub fn data(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<Data, GpError> {
        self.data_with_noise(x, y, self.observation.noise.known.as_deref())
    }

    /// The same, for rows with this known noise.
    pub fn data_with_noise(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        known: Option<&[f64]>,
    ) -> Result<Data, GpError> {
        if let Some(transform) = &self.observation.transform {
            check_each(y, |value| if value.is_nan() { Ok(()) } else { transform.check(value) })?;
        }
        if !self.observation.is_long {
            return self.stored_data(x, y, known);
        }
        KernelError::check_size("target columns", self.observation.targets(), y.ncols().max(1))?;
        let [x, y] = lengthen(x, y)?;
        self.stored_data(x.as_ref(), y.as_ref(), known)
    }

    /// The same, for rows in the form that a posterior holds them in.
    pub fn stored_data(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        known: Option<&[f64]>,
    ) -> Result<Data, GpError> {
        self.check_combination()?;
        let data = Data::new(x, y, known)?;
        self.likelihood().map_or(Ok(()), |likelihood| likelihood.check_targets(y)).map(|()| data)
    }

    /// Refuses settings that do not go together.
    fn check_combination(&self) -> Result<(), GpError> {
        let Observation { noise, transform, is_long, .. } = &self.observation;
        require(
            !is_long || noise.known.is_none(),
            "correlated outputs each learn their own noise, which cannot be given by row",
        )?;
        let gaussian_only = [
            (
                noise.known.is_some(),
                "noise that is known by row needs the Gaussian model, without `with_likelihood`",
            ),
            (
                noise.may_vary,
                "varying noise needs the Gaussian model, without a likelihood or batches",
            ),
            (
                transform.is_some(),
                "a transform needs the Gaussian model, without a likelihood or batches",
            ),
            (
                *is_long,
                "correlated outputs need the Gaussian model, without a likelihood or batches",
            ),
            (
                self.objective != Objective::MarginalLikelihood,
                "the leave-one-out objective needs Gaussian noise, without `with_likelihood`",
            ),
        ];
        let has_likelihood = self.likelihood().is_some();
        gaussian_only
            .into_iter()
            .try_for_each(|(is_set, need)| require(!(is_set && has_likelihood), need))
    }

    /// Whether conditioning counts copied rows once. A noise that the user gave applies to every row.
    pub fn drops_copies(&self) -> bool {
        self.observation.noise.std.is_left_to_data()
            || self.likelihood().is_some() && self.distribution.is_none()
    }

    /// Returns the guesses of the latent functions, if it has a likelihood.
    fn start_likelihood(&mut self, data: &Data) -> Option<Mat<f64>> {
        let likelihood = self.components.both_mut().1?;
        let targets = likelihood.typical_targets(data);
        likelihood.start(targets.col_as_slice(0));
        let replaced =
            targets.col(0).iter().zip(data.y.col(0).iter()).filter(|(own, raw)| own != raw);
        likelihood.expect_outliers(replaced.count() as f64 / data.rows() as f64);
        Some(likelihood.guesses(targets.as_ref()))
    }

    /// Gives the data its guesses, if the model has a likelihood.
    pub fn guess(&self, data: &mut Data) {
        if let Some(likelihood) = self.likelihood() {
            data.guesses = likelihood.guesses(likelihood.typical_targets(data).as_ref());
        }
    }

    pub fn start(&mut self, data: &Data, attempt: usize) -> Result<(), GpError> {
        self.start_with(data, attempt, Survey::default())
    }

    fn start_with(&mut self, data: &Data, attempt: usize, survey: Survey) -> Result<(), GpError> {
        self.check()?;
        let x = data.x.as_ref();
        let y = if self.likelihood().is_some() { &data.guesses } else { &data.y };
        let longitudes = self.kernel().longitudes();
        let (centred, variance) = self.observation.start(x, y.as_ref(), &longitudes, attempt)?;
        let start = Start::new(x, centred.col(0), variance, attempt).with_survey(survey);
        self.components.both_mut().0.start(start)?;
        Ok(self.validate()?)
    }

    pub fn check(&self) -> Result<(), GpError> {
        require(
            (0.0..f64::INFINITY).contains(&self.jitter),
            "jitter must be finite and not negative",
        )?;
        Ok(self.validate()?)
    }

    /// Checks that, having started, it fits data with these numbers of input and target columns.
    pub fn check_shape(&self, columns: usize, targets: usize) -> Result<(), GpError> {
        let functions = self.likelihood().map_or(targets, |likelihood| likelihood.latents());
        self.observation.check_shape(columns, functions)?;
        let Observation { mean, input_moments, .. } = &self.observation;
        let needed = if self.integrates_mean { mean.centre.len() } else { input_moments.len() };
        Ok(KernelError::check_size("columns of the slopes' prior", needed, input_moments.len())?)
    }

    pub fn task<'a>(&'a self, data: &'a Data) -> Task<'a> {
        Task {
            kernel: self.kernel(),
            x: data.x.as_ref(),
            noise: &self.observation.noise,
            jitter: self.jitter,
            leave_one_out: self.objective == Objective::LeaveOneOut,
            latents: self.likelihood().map(|likelihood| likelihood.latents()),
            on_batches: self.batches.is_some() || self.distribution.is_some(),
            inducing: self.inducing.as_ref().map(InducingPoints::len),
            takes_neighbours: self.takes_neighbours,
            is_rough: false,
            budget: self.budget,
            seed: self.seed,
        }
    }

    /// The profile of its own solver on this data, or why that cannot serve.
    pub fn profile(&self, data: &Data) -> Result<Profile, GpError> {
        let task = self.task(data);
        let profile = self.whole_profile(&*self.solver.build(task)?);
        let has_given_points = self.inducing.as_ref().is_some_and(|points| points.given);
        let requirement = "given inducing points need the sparse solver";
        require(profile.inducing.is_some() || !has_given_points, requirement)?;
        let requirement = "training on batches needs the sparse solver; leave the solver automatic, or do without batches";
        require(profile.inducing.is_some() || !task.on_batches, requirement).map(|()| profile)
    }

    /// About how many Gaussian regressions one value of its objective takes.
    pub fn regressions(&self) -> usize {
        self.likelihood().map_or(1, |likelihood| TYPICAL_ITERATIONS * likelihood.latents())
    }

    /// The profile of `solver`, with the work of all those regressions.
    pub fn whole_profile(&self, solver: &dyn Inference) -> Profile {
        let profile = solver.profile();
        Profile { work: profile.work * self.regressions() as f64, ..profile }
    }

    /// What its problems on `x` have in common. A [`Regression`] gives them residuals and noise.
    pub fn common<'a>(
        &'a self,
        x: MatRef<'a, f64>,
        added_jitter: f64,
        watch: &'a Watch,
    ) -> Problem<'a> {
        let jitter = Jitter::new(self.jitter, added_jitter);
        Problem {
            kernel: self.kernel(),
            x,
            residuals: x.subcols(0, 0),
            noise: &[],
            inducing: self.inducing.as_ref(),
            jitter,
            watch,
        }
    }

    /// The regression that its Gaussian noise makes of the data, or that these sites do.
    pub fn regression(&self, data: &Data, sites: Option<&Sites>) -> Result<Regression, GpError> {
        if let Some(sites) = sites {
            return Ok(sites.regression(self.observation.means(data.x.as_ref()).as_ref()));
        }
        let mut regression = Regression::empty();
        self.observation.forward(data, &mut regression.residuals, &mut regression.noise)?;
        Ok(regression)
    }

    /// The uncertain part of the mean in problem number `index`, if it has one.
    pub fn basis(&self, index: usize) -> Option<Basis> {
        let targets = if self.likelihood().is_some() {
            index..index + 1
        } else {
            0..self.observation.columns()
        };
        self.integrates_mean.then(|| self.observation.basis(targets))?
    }

    /// Sites to start from, if it has a likelihood.
    pub fn guessed_sites(&self, data: &Data) -> Option<Sites> {
        self.likelihood().map(|likelihood| Sites::guessed(likelihood, data))
    }

    /// What its sites are fitted to, if it has a likelihood.
    pub fn approximation<'a>(
        &'a self,
        data: &'a Data,
        common: Problem<'a>,
    ) -> Option<Approximation<'a>> {
        let likelihood = self.likelihood()?;
        let prior_means = self.observation.means(data.x.as_ref());
        Some(Approximation { likelihood, y: data.y.as_ref(), prior_means, common })
    }
}
