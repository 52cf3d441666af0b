//! Training with the neighbours solver, whose neighbours and lengthscales depend on each other.

use std::borrow::Cow;

use gp_kernels::{Points, mean_and_spread};

use super::Run;
use super::blocks::patches;
use super::policy::{MOST_DISTORTION, MOST_NEIGHBOUR_ROWS, NEIGHBOUR_ROUNDS, ROUGH_GAIN};
use crate::data::Data;
use crate::error::GpError;
use crate::inference::Task;
use crate::model::Model;
use crate::objective::Evaluator;
use crate::posterior::Report;

/// This many rows show how far the coordinates spread.
const SAMPLE_ROWS: usize = 256;

impl Run<'_> {
    /// Lets the automatic choice take or leave neighbours. After a stop, it stays as it was.
    pub fn weigh_neighbours(&mut self, model: &mut Model<'_>, data: &Data) -> Result<(), GpError> {
        if self.interrupted || !model.may_take_neighbours(data) {
            return Ok(());
        }
        self.begin("choosing the solver");
        let before = model.takes_neighbours;
        let outcome =
            self.attend(f64::INFINITY, false, |watch| model.weigh_neighbours(data, watch));
        if self.interrupted {
            model.takes_neighbours = before;
            return Ok(());
        }
        outcome
    }

    /// Trains by L-BFGS, at a loose tolerance and on a bounded number of rows.
    pub(super) fn train_on_neighbours(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
    ) -> Result<Report, GpError> {
        self.begin("training");
        let patches = patches(model, data, MOST_NEIGHBOUR_ROWS)?;
        // Sites belong to rows, and the other stages have all of them.
        let is_part = matches!(patches, Cow::Owned(_));
        self.sites.take_if(|_| is_part);
        let report = self.in_neighbour_rounds(model, data, |run, model| {
            let task = Task { is_rough: true, ..model.task(&patches) };
            let mut evaluator = Evaluator::new(model, model.solver, task)?;
            evaluator.sites = run.sites.take();
            run.refine(model, &patches, evaluator, ROUGH_GAIN, usize::MAX)
        })?;
        self.sites.take_if(|_| is_part);
        Ok(report)
    }

    /// Repeats a round of training, which holds its neighbours fixed, until they still suit the lengthscales
    /// that it ends on.
    pub fn in_neighbour_rounds(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        mut round: impl FnMut(&mut Self, &mut Model<'_>) -> Result<Report, GpError>,
    ) -> Result<Report, GpError> {
        let sample = data.sample(SAMPLE_ROWS, model.seed);
        let mut report = Report::default();
        for _ in 0..NEIGHBOUR_ROUNDS {
            let before = spreads(model, &sample)?;
            report = round(self, model)?;
            if self.interrupted || distortion(&before, &spreads(model, &sample)?) < MOST_DISTORTION
            {
                break;
            }
        }
        Ok(report)
    }
}

/// The spread of each coordinate, as a share of the widest.
fn spreads(model: &Model<'_>, sample: &Data) -> Result<Vec<f64>, GpError> {
    let coordinates = Points::new(model.kernel(), sample.x.as_ref())?.coordinates();
    let spreads: Vec<f64> =
        coordinates.col_iter().map(|column| mean_and_spread(column).1).collect();
    let widest = spreads.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    Ok(spreads.into_iter().map(|spread| spread / widest).collect())
}

/// The largest factor by which a coordinate's share has changed.
fn distortion(before: &[f64], after: &[f64]) -> f64 {
    /// A coordinate with less of a share hardly affects which rows are nearest.
    const NEGLIGIBLE: f64 = 0.003;
    let factor = |(before, after): (&f64, &f64)| {
        before.max(*after).max(NEGLIGIBLE) / before.min(*after).max(NEGLIGIBLE)
    };
    before.iter().zip(after).map(factor).fold(1.0, f64::max)
}
