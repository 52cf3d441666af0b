//! Kernels of finite rank, which need no loop over pairs.

use faer::{Mat, MatRef};

use super::encoding::Node;
use super::points::check_shape;
use super::{Adjoint, Encoding, Operation, Points, TILE};
use crate::KernelError;

impl Points {
    /// A matrix Φ with K = Φ Φᵀ, if the kernel is linear, constant, or a sum of such kernels. Each
    /// term has a column for each of its inputs, and one more.
    pub fn gram_factor(&self) -> Option<Mat<f64>> {
        let leaves = self.root.linear_leaves()?;
        let columns: Vec<_> = columns(&leaves).collect();
        let entry = |i: usize, column: usize| match columns[column] {
            (leaf, f, _) if f < leaf.width => leaf.feature(f, i),
            (_, _, level) => level,
        };
        Some(Mat::from_fn(self.len(), columns.len(), entry))
    }

    /// Turns a gradient by [`Self::gram_factor`] into an adjoint. [`Self::decode`] finishes the job.
    pub fn factor_pullback(
        &self,
        by_factor: MatRef<'_, f64>,
        adjoint: &mut Adjoint,
    ) -> Result<(), KernelError> {
        let leaves = self.root.linear_leaves().ok_or(KernelError::NoFactor)?;
        check_shape(by_factor.shape(), self.len(), columns(&leaves).count())?;
        let len = adjoint.reset(self, 1);
        for ((leaf, f, level), slopes) in columns(&leaves).zip(by_factor.col_iter()) {
            for (i, slope) in slopes.iter().enumerate() {
                let lane = &mut adjoint.lanes[i / TILE * len + leaf.offset + f].0;
                if f < leaf.width {
                    lane[i % TILE] = *slope
                } else {
                    lane[0] += 0.5 * slope / level
                }
            }
        }
        Ok(())
    }
}

/// Each column's leaf, its feature there, and the leaf's level. The last of a leaf is that level.
fn columns<'a>(leaves: &[(&'a Encoding, f64)]) -> impl Iterator<Item = (&'a Encoding, usize, f64)> {
    leaves.iter().flat_map(|&(leaf, level)| (0..=leaf.width).map(move |f| (leaf, f, level)))
}

impl Encoding {
    /// Each leaf with the root of its shift, if the whole is a sum of shifted dot products.
    fn linear_leaves(&self) -> Option<Vec<(&Self, f64)>> {
        match &self.node {
            // Off zero, so that a shift of zero still has its derivative.
            Node::Leaf(formula) => Some(vec![(self, formula.linear_shift()?.max(1e-200).sqrt())]),
            Node::Combined(Operation::Product) => None,
            Node::Combined(Operation::Sum) | Node::Wrapper => self
                .children
                .iter()
                .map(Self::linear_leaves)
                .collect::<Option<Vec<_>>>()
                .map(|all| all.concat()),
        }
    }
}
