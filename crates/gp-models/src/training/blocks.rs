//! A stand-in for the likelihood that costs O(n): the rows are cut into blocks of near neighbours,
//! which are taken to be independent. Unlike a random sample, it sees the data at its true density.

use faer::MatRef;
use gp_kernels::{Parameters, Points, VectorWidth, mean_and_spread};
use rayon::prelude::*;

use super::Evidence;
use super::evaluator::Evaluator;
use crate::GpError;
use crate::data::Data;
use crate::model::Model;
use crate::solver::{Method, unwatched};

const MOST_ROWS: usize = 600;

pub(super) struct Blocks {
    blocks: Vec<Data>,
    /// One for each thread.
    evaluators: Vec<Evaluator>,
}

impl Blocks {
    /// Cuts the rows by what the model's kernel takes to be near.
    pub fn new(model: &Model<'_>, data: &Data) -> Result<Self, GpError> {
        let coordinates = Points::new(&model.kernel, data.x.as_ref())?.coordinates();
        let (mut rows, mut blocks): (Vec<usize>, _) = ((0..data.rows()).collect(), Vec::new());
        cut(coordinates.as_ref(), &mut rows, data.rows().div_ceil(MOST_ROWS), &mut |rows| {
            blocks.push(data.select(rows))
        });
        let evaluators =
            (0..rayon::current_num_threads()).map(|_| Evaluator::new(Method::Cholesky)).collect();
        Ok(Self { blocks, evaluators })
    }

    /// Moves the model to `free`, and returns the loss there, with its gradient by `free`.
    pub fn loss(
        &mut self,
        model: &mut Model<'_>,
        free: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, GpError> {
        model.set_free_values(free);
        let (model, width, share) =
            (&*model, VectorWidth::default(), self.blocks.len().div_ceil(self.evaluators.len()));
        let sum = |(blocks, evaluator): (&[Data], &mut Evaluator)| {
            let mut total = Evidence::default();
            for block in blocks {
                evaluator.evidence.jitter = 0.0;
                width.install(|| evaluator.evaluate(model, block, &mut unwatched))?;
                total.add(&evaluator.evidence);
            }
            Ok(total)
        };
        let parts: Vec<Evidence> = self
            .blocks
            .par_chunks(share)
            .zip(&mut self.evaluators)
            .map(sum)
            .collect::<Result<_, GpError>>()?;
        let mut total = Evidence::default();
        parts.iter().for_each(|part| total.add(part));
        Ok(total.as_loss(model, free, gradient))
    }
}

/// Splits `rows` into `count` blocks of about one size, each time across the widest coordinate.
fn cut(
    coordinates: MatRef<'_, f64>,
    rows: &mut [usize],
    count: usize,
    block: &mut dyn FnMut(&[usize]),
) {
    if count == 1 {
        rows.sort_unstable();
        return block(rows);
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
    cut(coordinates, low, count / 2, block);
    cut(coordinates, high, count - count / 2, block);
}
