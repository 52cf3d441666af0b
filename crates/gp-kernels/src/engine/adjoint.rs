use faer::MatMut;

use super::encoding::Node;
use super::{Encoding, Lane, Points, TILE};

/// Gradients by the features of a set of points: what a pullback over pairs leaves for
/// [`Points::decode`]. It has a part for each weight matrix, and can be reused.
#[derive(Clone, Debug, Default)]
pub struct Adjoint {
    /// Block after block; in a block, part after part; in a part, leaf after leaf.
    pub(super) lanes: Vec<Lane>,
    part_len: usize,
    block_len: usize,
}

impl Adjoint {
    /// Zeroes it for these points, and returns the lanes of one block.
    pub(super) fn reset(&mut self, points: &Points, parts: usize) -> usize {
        self.part_len = points.adjoint_lanes;
        self.block_len = points.adjoint_lanes * parts;
        self.lanes.clear();
        self.lanes.resize(points.blocks() * self.block_len, Lane::ZERO);
        self.block_len
    }

    /// What weight matrix number `part` produced.
    pub fn part(&self, part: usize) -> Leaves<'_> {
        Leaves { adjoint: self, offset: part * self.part_len }
    }
}

/// Adds another pullback to the same points, so that one decoding serves both. An adjoint that has
/// never been written is zero.
impl std::ops::AddAssign<&Adjoint> for Adjoint {
    fn add_assign(&mut self, other: &Self) {
        if self.lanes.is_empty() {
            return self.clone_from(other);
        }
        assert_eq!(self.lanes.len(), other.lanes.len(), "the adjoints are of different points");
        let sums = self.lanes.iter_mut().flat_map(|lane| &mut lane.0);
        sums.zip(other.lanes.iter().flat_map(|lane| &lane.0))
            .for_each(|(sum, other)| *sum += other);
    }
}

impl Points {
    /// The reverse of [`Self::select`]: adds a pullback to those `rows` to one of all the points, so that one
    /// decoding serves many selections. A `total` that has never been written is zero.
    ///
    /// # Panics
    /// If the adjoints are of other points, or have several parts.
    pub fn scatter(&self, rows: &[usize], selected: &Adjoint, total: &mut Adjoint) {
        if total.lanes.is_empty() {
            total.reset(self, 1);
        }
        let expected =
            [rows.len().div_ceil(TILE), self.blocks()].map(|blocks| blocks * self.adjoint_lanes);
        assert_eq!(
            [selected.lanes.len(), total.lanes.len()],
            expected,
            "the adjoints are of other points"
        );
        self.root.scatter(rows, selected, total);
    }
}

impl Encoding {
    fn scatter(&self, rows: &[usize], selected: &Adjoint, total: &mut Adjoint) {
        let Node::Leaf(formula) = &self.node else {
            return self.children.iter().for_each(|child| child.scatter(rows, selected, total));
        };
        let part = selected.part(0);
        for (i, &row) in rows.iter().enumerate() {
            let lanes =
                &mut total.lanes[row / TILE * total.block_len + self.offset..][..self.width];
            lanes
                .iter_mut()
                .enumerate()
                .for_each(|(f, lane)| lane.0[row % TILE] += part.feature(self, f, i));
        }
        // The formula's own numbers are summed over the blocks, so the first can hold them.
        for index in (0..formula.scalars()).filter(|_| !rows.is_empty()) {
            total.lanes[self.offset + self.width + index / TILE].0[index % TILE] +=
                part.scalar(self, index);
        }
    }
}

/// One part of an [`Adjoint`]. A kernel that wraps another passes it on unread.
#[derive(Clone, Copy, Debug)]
pub struct Leaves<'a> {
    adjoint: &'a Adjoint,
    offset: usize,
}

impl Leaves<'_> {
    /// The gradient by feature `f` of row `i` of a leaf.
    pub(crate) fn feature(self, leaf: &Encoding, f: usize, i: usize) -> f64 {
        self.adjoint.lanes[i / TILE * self.adjoint.block_len + self.offset + leaf.offset + f].0
            [i % TILE]
    }

    /// For a feature that is input column `f`, shifted and times `factor`: adds the gradient by
    /// that column to `inputs`, and returns the gradient by ln `factor`.
    pub(crate) fn through_factor(
        self,
        leaf: &Encoding,
        f: usize,
        rows: usize,
        factor: f64,
        inputs: &mut Option<MatMut<'_, f64>>,
    ) -> f64 {
        if let Some(inputs) = inputs {
            (0..rows).for_each(|i| inputs[(i, f)] += factor * self.feature(leaf, f, i));
        }
        (0..rows).map(|i| self.feature(leaf, f, i) * leaf.feature(f, i)).sum()
    }

    /// For features `f` and `f + 1` that are r cos φ and r sin φ: the gradients by ln r and by φ.
    pub(crate) fn on_circle(self, leaf: &Encoding, f: usize, i: usize) -> (f64, f64) {
        let [(cos, by_cos), (sin, by_sin)] =
            [f, f + 1].map(|f| (leaf.feature(f, i), self.feature(leaf, f, i)));
        (by_cos * cos + by_sin * sin, by_sin * cos - by_cos * sin)
    }

    /// The gradient by number `index` of a leaf's formula.
    pub(crate) fn scalar(self, leaf: &Encoding, index: usize) -> f64 {
        let lane = self.offset + leaf.offset + leaf.width + index / TILE;
        self.adjoint
            .lanes
            .chunks(self.adjoint.block_len)
            .map(|block| block[lane].0[index % TILE])
            .sum()
    }
}
