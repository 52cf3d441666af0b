//! One tile of a whole kernel tree, forward and backward.
//!
//! Each subtree owns a run of scratch tiles, and leaves its value in the first.

use super::encoding::Node;
use super::{Encoding, Lane, Operation, Pair, Sink, TILE, Tile};
use crate::simd::{Float, Pack, vectorised};

/// A tile's place: block `i` of one encoding against block `j` of another.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub arch: pulp::Arch,
    pub a: &'a Encoding,
    pub b: &'a Encoding,
    pub i: usize,
    pub j: usize,
    pub rows: usize,
    pub columns: usize,
}

impl<'a> Site<'a> {
    fn pair(self) -> Pair<'a> {
        let Self { arch, rows, columns, .. } = self;
        Pair { arch, a: self.a.block(self.i), b: self.b.block(self.j), rows, columns }
    }

    /// Each child, with the start of its tiles after the two of this node.
    fn children(self) -> impl Iterator<Item = (Self, usize)> {
        self.a.children.iter().zip(&self.b.children).scan(0, move |start, (a, b)| {
            *start += a.tiles;
            Some((Self { a, b, ..self }, *start - a.tiles))
        })
    }

    /// Leaves the covariances in `tiles[0]`, and with `slopes` what the pullback needs after it.
    pub fn evaluate(self, tiles: &mut [Tile], slopes: bool) {
        match &self.a.node {
            Node::Leaf(formula) => {
                let (value, kept) = tiles.split_at_mut(1);
                formula.evaluate(self.pair(), &mut value[0], kept, slopes);
            }
            Node::Wrapper => self.children().for_each(|(child, _)| child.evaluate(tiles, slopes)),
            Node::Combined(operation) => {
                let (own, below) = tiles.split_at_mut(2);
                let value = &mut own[0][..self.columns];
                for (child, start) in self.children() {
                    child.evaluate(&mut below[start..], slopes);
                    if start == 0 {
                        value.copy_from_slice(&below[0][..self.columns]);
                    } else {
                        combine(self.arch, *operation, value, &below[start]);
                    }
                }
            }
        }
    }

    /// Adds the gradient of Σ weights ∘ value to one part of each block's adjoint.
    pub fn pull_back(self, tiles: &mut [Tile], weights: &Tile, a: &mut [Lane], b: &mut [Lane]) {
        match &self.a.node {
            Node::Leaf(formula) => {
                let (value, kept) = tiles.split_at_mut(1);
                let (a, scalars) = a[self.a.offset..].split_at_mut(self.a.width);
                let scalars = &mut bytemuck::cast_slice_mut(scalars)[..formula.scalars()];
                let sink = Sink { a, b: &mut b[self.a.offset..][..self.a.width], scalars };
                formula.pull_back(self.pair(), &value[0], kept, weights, sink);
            }
            Node::Wrapper => {
                self.children().for_each(|(child, _)| child.pull_back(tiles, weights, a, b))
            }
            Node::Combined(Operation::Sum) => {
                self.children().for_each(|(child, start)| {
                    child.pull_back(&mut tiles[2 + start..], weights, a, b)
                });
            }
            Node::Combined(Operation::Product) => {
                let (own, below) = tiles.split_at_mut(2);
                for (child, start) in self.children() {
                    let share = &mut own[1][..self.columns];
                    share.copy_from_slice(&weights[..self.columns]);
                    for (_, sibling) in self.children().filter(|(_, other)| *other != start) {
                        combine(self.arch, Operation::Product, share, &below[sibling]);
                    }
                    child.pull_back(&mut below[start..], &own[1], a, b);
                }
            }
        }
    }
}

impl Encoding {
    /// The variance of point `i`.
    pub(super) fn variance(&self, i: usize) -> f64 {
        let children = self.children.iter().map(|child| child.variance(i));
        match &self.node {
            Node::Leaf(formula) => formula.variance(self.block(i / TILE), i % TILE),
            Node::Combined(Operation::Product) => children.product(),
            Node::Combined(Operation::Sum) | Node::Wrapper => children.sum(),
        }
    }
}

vectorised! {
    fn combine<'a, S>(simd, operation: Operation, into: &'a mut [Lane], other: &'a Tile) -> () {
        combine_loop::<S, f64>(simd, operation, bytemuck::cast_slice_mut(into), bytemuck::cast_slice(other));
    }
}

#[inline(always)]
pub(super) fn combine_loop<S: pulp::Simd, F: Float>(
    simd: S,
    operation: Operation,
    into: &mut [F],
    other: &[F],
) {
    for at in (0..into.len()).step_by(Pack::<S, 4, F>::LEN) {
        let a = Pack::<S, 4, F>::load(simd, into, at);
        let b = Pack::load(simd, other, at);
        if operation == Operation::Sum { a + b } else { a * b }.store(into, at);
    }
}
