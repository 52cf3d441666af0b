//! A stand-in for the likelihood that costs O(n): the rows are cut into blocks, which are taken to
//! be independent. Blocks of near neighbours see the data at its true density, which no random
//! sample does.

use faer::MatRef;
use gp_kernels::{Points, VectorWidth, mean_and_spread};
use rayon::prelude::*;

use super::Evidence;
use super::evaluator::Evaluator;
use crate::GpError;
use crate::data::Data;
use crate::model::Model;
use crate::solver::{Method, unwatched};

const MOST_ROWS: usize = 600;

pub(super) struct Blocks {
    pub blocks: Vec<Data>,
    /// One for each thread.
    evaluators: Vec<Evaluator>,
}

impl Blocks {
    pub fn new(blocks: Vec<Data>) -> Self {
        Self {
            blocks,
            evaluators: (0..rayon::current_num_threads())
                .map(|_| Evaluator::new(Method::Cholesky))
                .collect(),
        }
    }

    pub fn of_neighbours(model: &Model<'_>, data: &Data) -> Result<Self, GpError> {
        Ok(Self::new(neighbourhoods(model, data)?.iter().map(|rows| data.select(rows)).collect()))
    }

    /// The sum of the blocks' objectives, without priors.
    pub fn evidence(&mut self, model: &Model<'_>) -> Result<Evidence, GpError> {
        let width = VectorWidth::default();
        let share = self.blocks.len().div_ceil(self.evaluators.len());
        let sum = |(blocks, evaluator): (&[Data], &mut Evaluator)| {
            let mut total = Evidence::default();
            for block in blocks {
                evaluator.evidence.jitter = 0.0;
                width.install(|| evaluator.evaluate(model, block, &mut unwatched))?;
                total.add(1.0, &evaluator.evidence);
            }
            Ok(total)
        };
        let mut parts: Vec<Evidence> = self
            .blocks
            .par_chunks(share)
            .zip(&mut self.evaluators)
            .map(sum)
            .collect::<Result<_, GpError>>()?;
        let mut total = parts.pop().unwrap_or_default();
        parts.iter().for_each(|part| total.add(1.0, part));
        Ok(total)
    }

    /// Moves the model to `free`, and returns the loss there, with its gradient by `free`.
    pub fn loss(
        &mut self,
        model: &mut Model<'_>,
        free: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, GpError> {
        gp_kernels::Parameters::set_free_values(model, free);
        Ok(self.evidence(model)?.as_loss(model, free, gradient))
    }
}

/// The rows, cut into groups by what the model's kernel takes to be near.
pub(super) fn neighbourhoods(model: &Model<'_>, data: &Data) -> Result<Vec<Vec<usize>>, GpError> {
    let coordinates = Points::new(&model.kernel, data.x.as_ref())?.coordinates();
    let mut rows: Vec<usize> = (0..data.rows()).collect();
    let mut groups = Vec::new();
    cut(coordinates.as_ref(), &mut rows, data.rows().div_ceil(MOST_ROWS), &mut groups);
    Ok(groups)
}

/// Splits `rows` into `count` groups of about one size, each time across the widest coordinate.
fn cut(
    coordinates: MatRef<'_, f64>,
    rows: &mut [usize],
    count: usize,
    groups: &mut Vec<Vec<usize>>,
) {
    if count == 1 {
        rows.sort_unstable();
        return groups.push(rows.to_vec());
    }
    let spread = |k: usize| {
        mean_and_spread(faer::Col::from_fn(rows.len(), |i| coordinates[(rows[i], k)]).as_ref()).1
    };
    let widest =
        (0..coordinates.ncols()).map(|k| (spread(k), k)).max_by(|a, b| a.0.total_cmp(&b.0));
    let middle = rows.len() * (count / 2) / count;
    if let Some((_, k)) = widest {
        rows.select_nth_unstable_by(middle, |&a, &b| {
            coordinates[(a, k)].total_cmp(&coordinates[(b, k)]).then(a.cmp(&b))
        });
    }
    let (low, high) = rows.split_at_mut(middle);
    cut(coordinates, low, count / 2, groups);
    cut(coordinates, high, count - count / 2, groups);
}
