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
        let before = model.takes_neighbours;
        let outcome =
            self.attend(f64::INFINITY, false, |watch| model.weigh_neighbours(data, watch));
        if self.interrupted {
            model.takes_neighbours = before;
            return Ok(());
        }
        outcome
    }

    /// Each round trains by L-BFGS with its neighbours held fixed.
    pub(super) fn train_on_neighbours(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
    ) -> Result<Report, GpError> {
        self.begin("training");
        let patches = patches(model, data, MOST_NEIGHBOUR_ROWS)?;
        let sample = data.sample(SAMPLE_ROWS, model.seed);
        let mut report = Report::default();
        // Sites belong to rows, and the other stages have all of them.
        let is_part = matches!(patches, Cow::Owned(_));
        self.sites.take_if(|_| is_part);
        for _ in 0..NEIGHBOUR_ROUNDS {
            let before = spreads(model, &sample)?;
            let task = Task { is_rough: true, ..model.task(&patches) };
            let mut evaluator = Evaluator::new(model, model.solver, task)?;
            evaluator.sites = self.sites.take();
            report = self.refine(model, &patches, evaluator, ROUGH_GAIN, usize::MAX)?;
            if self.interrupted || distortion(&before, &spreads(model, &sample)?) < MOST_DISTORTION
            {
                break;
            }
        }
        self.sites.take_if(|_| is_part);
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
