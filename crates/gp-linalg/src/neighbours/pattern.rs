//! Which rows each row is regressed on.
//!
//! Rows that follow each other share most of their neighbours. Pooling those lets one factorisation serve
//! them all, and gives each row more neighbours for less work (Guinness, 2018).

use std::collections::HashSet;
use std::ops::Range;

use faer::Mat;
use rand::Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{KdTree, Nearest};
use crate::operator::check_interrupted;
use crate::{Entries, LinalgError, Operator};

/// Runs of at least this many rows are grouped apart from each other, so that threads can share them.
const RUN: usize = 2048;

/// Each thread is given this many groups at a time, which bounds the memory that their results take.
const WAVE: usize = 64;

/// Rows that are regressed together: each on the neighbours of all, and on those before it.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// The neighbours, and then its own rows.
    members: Box<[u32]>,
    /// The places of its own rows in the order.
    pub positions: Range<usize>,
}

impl Group {
    pub(super) fn new(rows: impl Iterator<Item = usize>, positions: Range<usize>) -> Self {
        Self { members: rows.map(|row| row as u32).collect(), positions }
    }

    /// Takes the `candidates`, each a row and its neighbours, for as long as all fit in `room`.
    pub(super) fn grow(
        first: usize,
        room: usize,
        candidates: &mut std::iter::Peekable<impl Iterator<Item = (usize, Vec<usize>)>>,
    ) -> Option<Self> {
        let mut own = Vec::new();
        let mut all: Vec<usize> = Vec::new();
        let mut fresh = Vec::new();
        while let Some((row, neighbours)) = candidates.peek() {
            fresh.clear();
            let others = neighbours.iter().filter(|other| *other != row);
            fresh.extend(others.chain([row]).filter(|row| all.binary_search(row).is_err()));
            if !own.is_empty() && all.len() + fresh.len() > room {
                break;
            }
            fresh.iter().for_each(|&new| all.insert(all.partition_point(|old| *old < new), new));
            own.push(*row);
            candidates.next();
        }
        let mut sorted = own.clone();
        sorted.sort_unstable();
        all.retain(|row| sorted.binary_search(row).is_err());
        let positions = first..first + own.len();
        (!own.is_empty()).then(|| Self::new(all.into_iter().chain(own), positions))
    }

    /// The neighbours, and then its own rows.
    pub fn rows(&self) -> Vec<usize> {
        self.members.iter().map(|&row| row as usize).collect()
    }

    /// [`Self::rows`], as they are stored.
    pub fn members(&self) -> &[u32] {
        &self.members
    }

    /// How many of the rows are its own.
    pub fn own(&self) -> usize {
        self.positions.len()
    }
}

/// How many neighbours each row brings, and how many rows a group may hold in all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reach {
    pub neighbours: usize,
    pub room: usize,
    /// Rows bring fewer neighbours where this many of them would not fit in one group.
    pub least_own: usize,
}

/// Drops the furthest neighbours of these rows, until the rest fit in `room` together. In many dimensions rows share
/// few neighbours, and would otherwise each need a factorisation of their own.
fn thin_out(candidates: &mut [(usize, Vec<usize>)], room: usize) {
    let mut pool: HashSet<usize> = candidates.iter().map(|(row, _)| *row).collect();
    let longest = candidates.iter().map(|(_, neighbours)| neighbours.len()).max().unwrap_or(0);
    let overflows = |&depth: &usize| {
        pool.extend(candidates.iter().filter_map(|(_, neighbours)| neighbours.get(depth)));
        pool.len() > room
    };
    if let Some(depth) = (0..longest).find(overflows) {
        candidates.iter_mut().for_each(|(_, neighbours)| neighbours.truncate(depth));
    }
}

/// The groups, in order.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(pub(super) Vec<Group>);

impl Pattern {
    /// `candidate` gives the row at each of `n` positions, and its neighbours.
    pub(super) fn new(
        n: usize,
        Reach { room, least_own, .. }: Reach,
        matrix: &dyn Entries,
        candidate: impl Fn(usize) -> (usize, Vec<usize>) + Sync,
    ) -> Result<Self, LinalgError> {
        if u32::try_from(n).is_err() {
            return Err(LinalgError::OutOfMemory { rows: n, columns: room });
        }
        let length = RUN.max(room);
        let run = |index: usize| {
            check_interrupted(matrix as &dyn Operator)?;
            let mut first = index * length;
            let mut candidates: Vec<_> = (first..n.min(first + length)).map(&candidate).collect();
            if least_own > 1 {
                candidates.chunks_mut(least_own).for_each(|run| thin_out(run, room));
            }
            let mut candidates = candidates.into_iter().peekable();
            let mut groups = Vec::new();
            while let Some(group) = Group::grow(first, room, &mut candidates) {
                first = group.positions.end;
                groups.push(group);
            }
            Ok(groups)
        };
        let runs = (0..n.div_ceil(length)).into_par_iter().with_max_len(1).map(run);
        Ok(Self(runs.collect::<Result<Vec<_>, LinalgError>>()?.into_iter().flatten().collect()))
    }

    /// Each row with the nearest of those before it, in the tree's order.
    pub(super) fn earlier(
        tree: &KdTree,
        reach: Reach,
        matrix: &dyn Entries,
    ) -> Result<Self, LinalgError> {
        let order = tree.order();
        Self::new(order.len(), reach, matrix, |position| {
            (tree.rows()[order[position]], tree.nearest_earlier(order[position], reach.neighbours))
        })
    }

    /// Each row with the nearest on all sides. These groups make no density, but each tells what the
    /// other rows know about its own.
    pub(super) fn around(
        tree: &KdTree,
        reach: Reach,
        matrix: &dyn Entries,
    ) -> Result<Self, LinalgError> {
        Self::new(tree.rows().len(), reach, matrix, |slot| {
            (tree.rows()[slot], tree.nearest(&tree.point(slot), reach.neighbours.saturating_add(1)))
        })
    }

    /// As [`Self::earlier`], for any matrix. One without coordinates is searched by reading all its
    /// entries, in a random order of the rows.
    pub fn of(matrix: &dyn Entries, reach: Reach, rng: &mut dyn Rng) -> Result<Self, LinalgError> {
        if let Some(coordinates) = matrix.coordinates() {
            crate::error::check_size(
                "rows of the coordinates",
                matrix.size(),
                coordinates.nrows(),
            )?;
            let tree = KdTree::new(coordinates.as_ref())?;
            return Self::earlier(&tree, reach, matrix);
        }
        let mut order: Vec<usize> = (0..matrix.size()).collect();
        order.shuffle(rng);
        let diagonal = matrix.diagonal();
        let variances: Vec<f64> = order.iter().map(|&row| diagonal[row]).collect();
        let neighbours = reach.neighbours;
        Self::new(order.len(), reach, matrix, |position| {
            let earlier = &order[..if neighbours == 0 { 0 } else { position }];
            let mut column = Mat::zeros(earlier.len(), 1);
            matrix.block(earlier, &[order[position]], column.as_mut());
            let nearest = Nearest::by_covariance(neighbours, &variances, column.col_as_slice(0));
            (order[position], nearest.into_iter().map(|place| order[place]).collect())
        })
    }

    /// Which of its groups this is.
    pub(super) fn place_of(&self, group: &Group) -> usize {
        self.0.partition_point(|own| own.positions.start < group.positions.start)
    }

    /// How many rows are some group's own.
    pub(super) fn len(&self) -> usize {
        self.0.last().map_or(0, |group| group.positions.end)
    }

    /// Shares `work` on the groups among threads, and hands each result to `collect` in order, so that
    /// sums do not depend on the number of threads. Both are given the group's rows.
    pub(super) fn for_each<T: Send>(
        &self,
        work: impl Fn(&Group, &[usize]) -> Result<T, LinalgError> + Sync,
        mut collect: impl FnMut(&Group, &[usize], T) + Send,
    ) -> Result<(), LinalgError> {
        let run = |group: &Group| {
            let rows = group.rows();
            work(group, &rows).map(|result| (rows, result))
        };
        let mut waves = self.0.chunks(WAVE * rayon::current_num_threads());
        let mut finished = (&self.0[..0], Vec::<Result<(Vec<usize>, T), LinalgError>>::new());
        loop {
            let wave = waves.next().unwrap_or_default();
            // The last wave is collected while this one is worked on.
            let (outcome, results) = rayon::join(
                || {
                    finished.0.iter().zip(finished.1).try_for_each(|(group, result)| {
                        result.map(|(rows, result)| collect(group, &rows, result))
                    })
                },
                || wave.par_iter().with_max_len(1).map(run).collect(),
            );
            if outcome.is_err() || wave.is_empty() {
                return outcome;
            }
            finished = (wave, results);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_nearest_neighbours_that_fit() {
        let all = [(0, vec![10, 11, 12, 13]), (1, vec![0, 10, 14, 15])];
        for (room, depth) in [(2, 0), (3, 1), (5, 2), (6, 3), (8, 4)] {
            let mut kept = all.clone();
            thin_out(&mut kept, room);
            assert!(kept.iter().zip(&all).all(|(kept, all)| kept.1 == all.1[..depth]), "{room}");
        }
    }
}
