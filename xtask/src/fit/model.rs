//! The options that choose a model, and the fit that they ask for.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use gp_models::Observed;
use gp_models::kernels::{Product, Sum};

use gp_models::linalg::{Iterative, Neighbours};
use gp_models::prelude::*;

use super::targets;
use crate::fitted::Fitted;
use crate::output::note;
use crate::progress;
use crate::table::{Rows, Schema};

/// With any of these, the model is the one that the options describe, and nothing is chosen.
const NOT_AUTOMATIC: [&str; 3] = ["kernel", "deep", "maximum_likelihood"];

#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
pub struct Options {
    /// For example "rbf + periodic * matern52"; see docs/kernels.md [default: choose the whole model from the data]
    #[arg(long, value_name = "EXPR")]
    kernel: Option<AnyKernel>,
    /// Try no further model after this long
    #[arg(long, value_name = "SECONDS", conflicts_with_all = NOT_AUTOMATIC)]
    time_budget: Option<f64>,
    /// Set no rows aside as outliers
    #[arg(long, conflicts_with_all = NOT_AUTOMATIC)]
    every_row: bool,
    /// Add a deep kernel; --kernel is then the one on the raw inputs
    #[arg(long)]
    deep: bool,
    /// The widths of the deep kernel's hidden layers [default: by the number of rows]
    #[arg(long, requires = "deep", value_delimiter = ',', value_name = "W,W")]
    hidden: Option<Vec<usize>>,
    /// The prior mean; a linear one carries a trend on past the data [default: constant, or chosen]
    #[arg(long)]
    mean: Option<MeanName>,
    #[command(flatten)]
    pub targets: targets::Options,
    /// How to solve with the covariance matrix
    #[arg(long, default_value = "auto")]
    solver: SolverName,
    /// The error that --solver neighbours or iterative may make in ln p(y), in nats a row [default: 0.002]
    #[arg(long, value_name = "NATS")]
    tolerance: Option<f64>,
    /// The most inducing points; it implies --solver sparse [default: as many as help]
    #[arg(long, value_name = "M")]
    inducing: Option<usize>,
    /// Keep no training rows in the saved model; it implies --solver sparse
    #[arg(long)]
    pub without_rows: bool,
    /// The most memory that dense matrices may take
    #[arg(long, default_value_t = 8.0, value_name = "GB")]
    memory: f64,
    /// Use no priors, and take the fitted parameters as known
    #[arg(long)]
    maximum_likelihood: bool,
    /// Seeds every random choice
    #[arg(long, default_value_t = 0, value_name = "S")]
    pub seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum MeanName {
    Zero,
    Constant,
    Linear,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SolverName {
    /// Whichever suits the kernel, the likelihood and the number of rows
    Auto,
    Cholesky,
    Iterative,
    /// Through inducing points
    Sparse,
    /// Low rank plus nearest neighbours, in linear time
    Neighbours,
    /// A time series, exactly, in linear time
    StateSpace,
    /// A full table of several targets under one term, exactly
    Kronecker,
}

impl Options {
    fn solver(&self) -> Result<Solver> {
        let may_be_sparse = matches!(self.solver, SolverName::Auto | SolverName::Sparse);
        ensure!(self.memory >= 0.0, "--memory takes a size in GB, which cannot be negative");
        ensure!(may_be_sparse || self.inducing.is_none(), "--inducing needs --solver sparse");
        ensure!(may_be_sparse || !self.without_rows, "--without-rows needs --solver sparse");
        let has_tolerance = matches!(self.solver, SolverName::Neighbours | SolverName::Iterative);
        ensure!(
            has_tolerance || self.tolerance.is_none(),
            "--tolerance needs --solver neighbours or iterative"
        );
        Ok(match (self.solver, self.inducing) {
            (_, Some(inducing)) => Solver::Sparse(Sparse { inducing, ..Sparse::default() }),
            (SolverName::Cholesky, _) => Solver::Cholesky,
            (SolverName::Iterative, _) => {
                let default = Iterative::default();
                Solver::Iterative(Iterative {
                    tolerance: self.tolerance.unwrap_or(default.tolerance),
                    ..default
                })
            }
            (SolverName::Neighbours, _) => {
                let default = Neighbours::default();
                Solver::Neighbours(Neighbours {
                    tolerance: self.tolerance.unwrap_or(default.tolerance),
                    ..default
                })
            }
            (SolverName::StateSpace, _) => Solver::StateSpace,
            (SolverName::Kronecker, _) => Solver::Kronecker,
            (SolverName::Sparse, _) => Solver::sparse(),
            (SolverName::Auto, _) if self.without_rows => Solver::sparse(),
            (SolverName::Auto, _) => Solver::Auto,
        })
    }

    fn given_kernel(&self) -> AnyKernel {
        self.kernel.clone().unwrap_or(Matern52::ard().into())
    }

    /// Whether the kernel's parameters are numbered otherwise than the inputs.
    pub fn picks_columns(&self) -> bool {
        let text = self.given_kernel().to_string();
        self.deep || ["[", "rotated(", "sphere("].iter().any(|sign| text.contains(sign))
    }

    /// The user's kernel on the columns before the `coded` ones. Each label in those has its own
    /// variant of that function, and its own offset. A kernel that reads labels itself is kept.
    fn kernel(&self, coded: Range<usize>) -> AnyKernel {
        let given = self.given_kernel();
        if coded.is_empty() || given.to_string().contains("categorical") {
            return given;
        }
        let label = |column| AnyKernel::from(AnyKernel::from(Categorical::new()).on([column]));
        let shared = AnyKernel::from(Constant::new().with_variance(Param::fixed(1.0)));
        let variants = coded.clone().map(|column| Sum(vec![shared.clone(), label(column)]).into());
        let others = given.on(0..coded.start).into();
        let function = Product([others].into_iter().chain(variants).collect::<Vec<_>>()).into();
        let function = (coded.start > 0).then_some(function);
        Sum(function.into_iter().chain(coded.map(label)).collect::<Vec<_>>()).into()
    }

    fn mean(&self, coded: Range<usize>) -> Mean {
        // The order of the codes means nothing.
        let slope =
            |column| if coded.contains(&column) { Param::fixed(0.0) } else { Param::automatic() };
        match self.mean.unwrap_or(MeanName::Constant) {
            MeanName::Zero => Mean::zero(),
            MeanName::Constant => Mean::constant(),
            MeanName::Linear => Mean::linear().with_slopes((0..coded.end).map(slope)),
        }
    }

    pub fn fit(&self, columns: &Schema, rows: &Rows) -> Result<Fitted> {
        let fitted = if self.is_automatic() {
            self.fit_automatic(columns, rows)
        } else {
            self.fit_given(columns, rows)
        };
        fitted.map_err(|error| match error.downcast() {
            Ok(
                error @ (GpError::ConstantTarget { column } | GpError::MissingTarget { column }),
            ) => anyhow::Error::from(error)
                .context(format!("cannot fit the target {:?}", columns.targets()[column].name)),
            Ok(error) => rows.explain(error),
            Err(other) => other,
        })
    }

    pub fn is_automatic(&self) -> bool {
        self.kernel.is_none() && !self.deep && !self.maximum_likelihood
    }

    fn fit_automatic(&self, columns: &Schema, rows: &Rows) -> Result<Fitted> {
        let coded = columns.coded();
        let mut model = Gp::automatic()
            .with_solver(self.solver()?)
            .with_memory_budget(self.bytes())
            .with_seed(self.seed);
        // The search would take the codes of labels for numbers.
        if !coded.is_empty() {
            model = model.with_kernel(self.kernel(coded.clone()));
        }
        if !coded.is_empty() || self.mean.is_some() {
            model = model.with_mean(self.mean(coded));
        }
        if let Some(seconds) = self.time_budget {
            let budget = Duration::try_from_secs_f64(seconds)
                .ok()
                .context("--time-budget takes a number of seconds, from 0")?;
            model = model.with_time_budget(budget);
        }
        if self.every_row {
            model = model.with_every_row();
        }
        if let Some(noise) = self.targets.noise() {
            model = model.with_noise(noise);
        }
        if let Some(transform) = self.targets.transform() {
            model = model.with_transform(transform);
        }
        let training = progress::shown("fit", Training::default());
        let y = rows.observed();
        Ok(match self.targets.likelihood(columns) {
            Some(likelihood) => Fitted::Variational(
                model.with_likelihood(likelihood).fit_with(&rows.x, y, training)?.into(),
            ),
            None => Fitted::Gaussian(model.fit_with(&rows.x, y, training)?.into()),
        })
    }

    fn bytes(&self) -> u64 {
        (1e9 * self.memory) as u64
    }

    fn fit_given(&self, columns: &Schema, rows: &Rows) -> Result<Fitted> {
        let coded = columns.coded();
        let mean = self.mean(coded.clone());
        let mut kernel = self.kernel(coded.clone());
        check_longitudes(&kernel, columns)?;
        if columns.targets().len() > 1 {
            kernel = Correlated::new(kernel).into();
        }
        let solver = self.solver()?;
        let mut plain = Gp::new(kernel)
            .with_noise(self.targets.noise().unwrap_or(Noise::learned()))
            .with_mean(mean)
            .with_solver(solver)
            .with_memory_budget(self.bytes())
            .with_seed(self.seed);
        if let Some(transform) = self.targets.transform().flatten() {
            plain = plain.with_transform(transform);
        }
        let recipe = DeepRecipe {
            plain,
            columns: (!coded.is_empty()).then(|| (0..coded.start).collect()),
            hidden: self.hidden.clone(),
            ..DeepRecipe::default()
        };
        match self.targets.likelihood(columns) {
            Some(likelihood) => {
                self.train(&recipe.with_likelihood(likelihood), rows).map(Fitted::Variational)
            }
            None => self.train(&recipe, rows).map(Fitted::Gaussian),
        }
    }

    /// Fits the recipe or, without --deep, its plain model.
    fn train<L: Observed + Clone>(
        &self,
        recipe: &DeepRecipe<L>,
        rows: &Rows,
    ) -> Result<Box<Posterior<AnyKernel, L>>> {
        let mut training = progress::shown("fit", Training::default());
        if self.maximum_likelihood {
            training = training.with_maximum_likelihood();
        }
        if !self.deep {
            return Ok(Box::new(recipe.plain.fit_with(&rows.x, rows.observed(), training)?));
        }
        let posterior = recipe.fit_with(&rows.x, rows.observed(), training)?;
        if posterior.model().kernel().deep().is_none() {
            note!("no network could be shown to help, so the model is the plain one");
        }
        Ok(Box::new(posterior))
    }
}

/// Swapped columns can both lie within the limits of a latitude, and then only their names show it.
fn check_longitudes(kernel: &AnyKernel, columns: &Schema) -> Result<()> {
    let names = columns.features();
    for name in kernel.longitudes().into_iter().filter_map(|column| names.get(column)) {
        ensure!(
            !name.to_lowercase().starts_with("lat"),
            "`sphere` takes the longitude first, and would read {name:?} as that; order the columns with --inputs"
        );
    }
    Ok(())
}
