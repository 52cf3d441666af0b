//! Training and scoring designs, on a few rows that stand for all of them.

use std::time::Instant;

use gp_kernels::{Parameters, Role, even_step};
use gp_linalg::rows::replicates;

use super::builder::Open;
use super::design::{Design, PLAIN, Part};
use crate::any::AnyKernel;
use crate::data::Data;
use crate::error::GpError;
use crate::inference::Solver;
use crate::model::{GaussianNoise, Model, Priors, Spec};
use crate::posterior::{Prediction, Report, State};
use crate::training::{Blocks, Run, trial_blocks};
use crate::watch::UNWATCHED;

/// What a parameter must gain beyond its prior, in nats. A slope must gain more, since the data pins it down closely.
const NATS_A_PARAMETER: f64 = 0.5;
const NATS_A_SLOPE: f64 = 2.0;

/// In a table, an evenly spaced column is the time if at least this share of the rows differ in it.
const DISTINCT_TIMES: f64 = 0.9;

pub(super) struct Trials<'a, 'r> {
    pub run: &'a mut Run<'r>,
    pub data: &'a Data,
    pub open: Open,
    /// The first holds all the rows, or a random sample of them.
    pub blocks: Vec<Data>,
    /// Whether there is one input, and the kernel is the search's own, so that every design takes linear time.
    pub is_series: bool,
    /// For each column, the gap between its values, if they are evenly spaced.
    pub steps: Vec<Option<f64>>,
    /// The column along which the rows will be forecast, if they are in such an order and the kernel is the search's own.
    pub time: Option<usize>,
    deadline: Option<Instant>,
    pub is_late: bool,
}

impl<'a, 'r> Trials<'a, 'r> {
    pub fn new(
        open: Open,
        deadline: Option<Instant>,
        run: &'a mut Run<'r>,
        data: &'a Data,
    ) -> Self {
        let mut trials = Self {
            run,
            data,
            open,
            blocks: Vec::new(),
            is_series: open.kernel && data.x.ncols() == 1,
            steps: data.x.col_iter().map(even_step).collect(),
            time: None,
            deadline,
            is_late: false,
        };
        trials.time = (0..data.x.ncols()).find(|&column| open.kernel && trials.is_time(column));
        trials
    }

    /// The design that the usual search finds for the `unstarted` model. It also chooses the blocks.
    pub fn first(
        &mut self,
        unstarted: &Spec<(AnyKernel, GaussianNoise)>,
    ) -> Result<Design, GpError> {
        let model = self.run.find_shape(unstarted, self.data)?;
        self.blocks = trial_blocks(&model, self.data, self.is_series)?;
        let parts = vec![if self.open.kernel { PLAIN } else { Part::Given }];
        let trend_column = self.time.filter(|_| !self.is_series);
        let design = Design { model, parts, trend_column, score: f64::INFINITY };
        Ok(self.trained(design.clone()).unwrap_or(design))
    }

    fn is_time(&self, column: usize) -> bool {
        let is_even = self.steps[column].is_some();
        if self.is_series {
            let times = self.data.x.col_as_slice(column);
            return is_even || times.is_sorted() && times.first() < times.last();
        }
        let distinct = || replicates(self.data.x.subcols(column, 1)).len() as f64;
        is_even && distinct() >= DISTINCT_TIMES * self.data.rows() as f64
    }

    /// How many rows a score is of.
    pub fn scored_rows(&self) -> f64 {
        self.blocks.iter().map(Data::rows).sum::<usize>() as f64
    }

    /// Whether the search must end.
    pub fn is_over(&mut self) -> bool {
        self.is_late |= self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        self.is_late || self.run.interrupted
    }

    /// The design with its priors, and with its new parameters at the start numbered `attempt`. There is none if the
    /// search is over, or if the model's solver cannot serve it.
    pub fn started(&mut self, mut design: Design, attempt: usize) -> Option<Design> {
        if self.is_over() {
            return None;
        }
        let fresh = design.model.forgotten(self.data).started(self.data, 0).ok()?;
        design.model.priors = Some(Priors::around(&fresh, self.data));
        design.model = design.model.started(self.data, attempt).ok()?;
        design.model.erased().profile(self.data).ok()?;
        Some(design)
    }

    /// A started design at its optimum, with its score. One that fails is of no interest.
    pub fn trained(&mut self, mut design: Design) -> Option<Design> {
        let mut blocks = Blocks::new(&design.model, self.blocks.clone()).ok()?;
        let loss = self.run.optimum_on(&mut design.model, &mut blocks).ok()?;
        let charge = |role| if role == Role::Slope { NATS_A_SLOPE } else { NATS_A_PARAMETER };
        design.score = loss + design.model.free_roles().into_iter().map(charge).sum::<f64>();
        (design.score.is_finite() && !self.run.interrupted).then_some(design)
    }

    /// Both of those.
    pub fn tried(&mut self, design: Design, attempt: usize) -> Option<Design> {
        self.started(design, attempt).and_then(|design| self.trained(design))
    }

    /// The model's posterior on some rows, solved exactly.
    pub fn conditioned(model: &Model<'_>, rows: Data) -> Result<State, GpError> {
        let solver = Solver::exact(model.task(&rows));
        let mut state = State::deferred(rows, Report::default());
        state.solve(model, solver, None, &UNWATCHED).map(|()| state)
    }

    /// The rows of the blocks that are as dense as the data, each with its prediction from the others.
    pub fn left_out(&self, model: &Model<'_>) -> Result<Vec<(&[f64], Prediction)>, GpError> {
        let dense = self.blocks.iter().skip(usize::from(self.blocks.len() > 1));
        let predict = |block: &Data| Self::conditioned(model, block.clone())?.leave_one_out(model);
        dense.map(|block| Ok((block.y.col_as_slice(0), predict(block)?))).collect()
    }
}
