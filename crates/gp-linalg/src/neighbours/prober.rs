//! What an approximation loses, measured at a few rows.
//!
//! The divergence of Vecchia's density from the exact one is Σ ½ ln(d̃ᵢ / dᵢ), where d̃ᵢ is a row's variance
//! given its neighbours and dᵢ is that given all earlier rows (Schäfer, Katzfuss and Owhadi, 2021). Adding
//! the same F Fᵀ to both can only lower it. So the remainder is probed at a few rows, with a much wider
//! neighbourhood standing in for all earlier rows.

use faer::Mat;
use rayon::prelude::*;

use super::pattern::{Group, Reach};
use super::pivots::Pivots;
use super::{KdTree, Nearest, Remainder};
use crate::operator::check_interrupted;
use crate::{LinalgError, Noisy};

/// How many rows are probed, and how many of them at a time.
const PROBES: usize = 48;
const BATCH: usize = 12;

/// The wider neighbourhood has this many more rows than a group, or the group's size if that is between.
const WIDENING: [usize; 2] = [256, 768];

/// It also has this many of the rows that covary most with the probed one. They show what coordinates
/// cannot, such as a shared label.
const MOST_ALIKE: usize = 48;

/// Their search reads the covariances of this many rows at a time.
const RUN: usize = 4096;

/// The rows beyond it are taken to cost as much again. That is right where a variance falls as slowly as
/// that of an average, and cautious elsewhere.
const BEYOND: f64 = 2.0;

pub(super) struct Prober<'a> {
    tree: &'a KdTree,
    order: Vec<usize>,
    covariance: Noisy<'a>,
    /// The probed positions in the order.
    positions: Vec<usize>,
    /// For each, the earlier rows that are most like it.
    alike: Vec<Vec<usize>>,
}

impl<'a> Prober<'a> {
    pub fn new(tree: &'a KdTree, covariance: Noisy<'a>) -> Result<Self, LinalgError> {
        let order = tree.order();
        // Multiples of the golden ratio are evenly spread, however many are taken.
        let share = |probe: usize| (probe as f64 * std::f64::consts::GOLDEN_RATIO).fract();
        let positions: Vec<usize> =
            (1..=PROBES).map(|probe| (share(probe) * order.len() as f64) as usize).collect();
        let rows: Vec<usize> = order.iter().map(|&slot| tree.rows()[slot]).collect();
        let alike = most_alike(covariance, &rows, &positions)?;
        Ok(Self { tree, order, covariance, positions, alike })
    }

    pub fn rows(&self) -> usize {
        self.order.len()
    }

    /// The groups that would start at the probed rows. There are none if every row has all the earlier
    /// ones as its neighbours.
    pub fn groups(&self, reach: Reach) -> Vec<Group> {
        let candidate = |&slot: &usize| {
            (self.tree.rows()[slot], self.tree.nearest_earlier(slot, reach.neighbours))
        };
        let group = |&first: &usize| {
            Group::grow(
                first,
                reach.room,
                &mut self.order[first..].iter().map(candidate).peekable(),
            )
        };
        let probes = if reach.neighbours + 1 >= self.rows() { 0 } else { PROBES };
        self.positions[..probes].par_iter().filter_map(group).collect()
    }

    /// The nats a row that these [`Self::groups`] lose. Past `hopeless`, a rough figure will do.
    pub fn error(
        &self,
        groups: &[Group],
        reach: Reach,
        pivots: &Pivots,
        hopeless: f64,
    ) -> Result<f64, LinalgError> {
        let root = pivots.root(self.covariance.matrix)?;
        let widening = reach.room.clamp(WIDENING[0], WIDENING[1]);
        let loss = |(group, alike): (&Group, &Vec<usize>)| {
            let mut rows = group.rows();
            let row = rows[rows.len() - group.own()];
            rows.truncate(rows.len() - group.own());
            let near = rows.len();
            let position = group.positions.start;
            let mut wider = self.tree.nearest_earlier(self.order[position], near + widening);
            wider.extend(alike);
            wider.sort_unstable();
            wider.dedup();
            wider.retain(|row| rows.binary_search(row).is_err());
            rows.extend(wider);
            let last = rows.len();
            rows.push(row);

            let factor = pivots.factor(self.covariance.matrix, &root, &rows)?;
            let remainder = Remainder { covariance: self.covariance, is_lenient: true };
            let triangle = remainder.factorise(&rows, factor.view())?.0;
            let gained = triangle.get(last, near..last).norm_l2() / triangle[(last, last)];
            Ok(0.5 * gained.powi(2).ln_1p() * if last < position { BEYOND } else { 1.0 })
        };
        let mut losses: Vec<f64> = Vec::new();
        let mean = |losses: &[f64]| {
            losses.iter().fold(0.0, |sum, loss| sum + loss) / losses.len().max(1) as f64
        };
        for (groups, alike) in groups.chunks(BATCH).zip(self.alike.chunks(BATCH)) {
            let batch = groups.par_iter().zip(alike).map(loss);
            losses.extend(batch.collect::<Result<Vec<_>, LinalgError>>()?);
            if mean(&losses) > hopeless {
                break;
            }
        }
        Ok(mean(&losses))
    }
}

/// For each of these positions in `rows`, the earlier rows that are nearest in the covariance's own distance.
fn most_alike(
    covariance: Noisy<'_>,
    rows: &[usize],
    positions: &[usize],
) -> Result<Vec<Vec<usize>>, LinalgError> {
    let variances = covariance.matrix.diagonal();
    let probed: Vec<usize> = positions.iter().map(|&position| rows[position]).collect();
    let mut nearest = vec![Nearest::new(MOST_ALIKE); positions.len()];
    let mut block = Mat::zeros(RUN.min(rows.len()), positions.len());
    for (first, run) in (0..).step_by(RUN).zip(rows.chunks(RUN)) {
        check_interrupted(covariance.matrix)?;
        covariance.matrix.block(run, &probed, block.subrows_mut(0, run.len()));
        let variances: Vec<f64> = run.iter().map(|&row| variances[row]).collect();
        for (probe, nearest) in nearest.iter_mut().enumerate() {
            let earlier = run.iter().zip(&variances).take(positions[probe].saturating_sub(first));
            for ((&row, variance), covariance) in earlier.zip(block.col_as_slice(probe)) {
                nearest.consider(variance - 2.0 * covariance, row);
            }
        }
    }
    Ok(nearest.into_iter().map(Nearest::sorted).collect())
}
