use std::fmt::Debug;

use super::{Lane, Tile};
use crate::formulas::{Distance, Dot, Walk};

/// The features of two blocks of points, a lane for each feature.
#[derive(Clone, Copy)]
pub(crate) struct Pair<'a> {
    pub arch: pulp::Arch,
    /// The points along the rows of a tile.
    pub a: &'a [Lane],
    /// The points along its columns.
    pub b: &'a [Lane],
    pub rows: usize,
    pub columns: usize,
}

/// Where a tile's pullback is added.
pub(crate) struct Sink<'a> {
    /// By the features of the rows' block.
    pub a: &'a mut [Lane],
    /// By the features of the columns' block.
    pub b: &'a mut [Lane],
    /// By the formula's own numbers, such as a variance.
    pub scalars: &'a mut [f64],
}

/// A formula whose random features are known.
pub(crate) enum RandomFeatures {
    Radial(Distance),
    Dot(Dot),
    Walk(Walk),
    Labels { variance: f64 },
    White,
}

/// The second stage of a kernel: features to covariances, a tile at a time.
pub(crate) trait Formula: Debug + Send + Sync {
    /// Tells it from other formulas that have the same numbers: its type, and a variant or a degree.
    fn kind(&self) -> (&'static str, u32) {
        (std::any::type_name::<Self>(), 0)
    }

    /// How many numbers of its own it differentiates.
    fn scalars(&self) -> usize;

    /// How many tiles it needs besides the value, for slopes and as scratch.
    fn tiles(&self) -> usize;

    /// Writes the covariances. With `slopes`, it also keeps in `kept` what the pullback reads.
    fn evaluate(&self, pair: Pair<'_>, value: &mut Tile, kept: &mut [Tile], slopes: bool);

    /// Adds the gradient of Σ weights ∘ value. It may be called several times for one evaluation.
    fn pull_back(
        &self,
        pair: Pair<'_>,
        value: &Tile,
        kept: &mut [Tile],
        weights: &Tile,
        sink: Sink<'_>,
    );

    /// Whether points with nearby features are the ones that correlate.
    fn has_metric(&self) -> bool;

    /// If it is shift + a · b, and its one number is the shift, that shift.
    fn linear_shift(&self) -> Option<f64> {
        None
    }

    /// What to draw a function from, if that is known.
    fn random_features(&self) -> Option<RandomFeatures> {
        None
    }

    /// The variance of point `i` of a block.
    fn variance(&self, features: &[Lane], i: usize) -> f64;
}
