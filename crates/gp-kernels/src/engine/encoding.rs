use std::any::Any;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use faer::{ColRef, MatRef};

use super::{Formula, Lane, RandomFeatures, TILE};
use crate::KernelError;

/// A set of points as one kernel sees them: a tree with the kernel's own shape, whose leaves hold
/// features. Buffers are kept from one encoding to the next.
#[derive(Debug, Default)]
pub struct Encoding {
    pub(super) node: Node,
    pub(super) children: Vec<Encoding>,
    /// A leaf's features: block after block, a lane for each feature.
    pub(super) features: Vec<Lane>,
    pub(super) width: usize,
    /// Where a leaf's lanes start in a block of an adjoint.
    pub(super) offset: usize,
    /// How many tiles the subtree needs to be evaluated and pulled back.
    pub(super) tiles: usize,
    /// A digest of whatever tells this node from another with the same parameters.
    identity: u64,
    origin: Vec<f64>,
    /// Whether the origin came from the set that these points will be compared with.
    inherits: bool,
    state: Option<Box<dyn Any + Send + Sync>>,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Node {
    Leaf(Arc<dyn Formula>),
    Combined(Operation),
    /// The only child, whose inputs were mapped first.
    #[default]
    Wrapper,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Sum,
    Product,
}

impl Encoding {
    /// For a kernel that maps its inputs and hands them to another: a place for whatever it needs
    /// to remember between encoding and decoding, and the inner kernel's encoding.
    pub fn wrapper<T: Any + Default + Send + Sync>(&mut self) -> (&mut T, &mut Encoding) {
        self.node = Node::Wrapper;
        self.children.resize_with(1, Self::default);
        self.state.take_if(|state| !state.is::<T>());
        let state = self.state.get_or_insert_with(|| Box::new(T::default()));
        (
            state.downcast_mut().expect("a state of another type was just dropped"),
            &mut self.children[0],
        )
    }

    /// Records the settings, other than parameters, that the encoding depends on. Points are then
    /// refused as [`others`](crate::Points::others) of points that were encoded under different ones.
    pub fn identify(&mut self, settings: impl Hash) {
        let mut hasher = DefaultHasher::new();
        settings.hash(&mut hasher);
        self.identity = hasher.finish();
    }

    /// Whether kernels of the same structure and settings made the two.
    pub(super) fn has_kernel_of(&self, other: &Self) -> bool {
        let same_node = match (&self.node, &other.node) {
            (Node::Leaf(own), Node::Leaf(others)) => {
                own.kind() == others.kind() && self.width == other.width
            }
            (Node::Combined(own), Node::Combined(others)) => own == others,
            (Node::Wrapper, Node::Wrapper) => true,
            _ => false,
        };
        same_node
            && self.identity == other.identity
            && self.children.len() == other.children.len()
            && self
                .children
                .iter()
                .zip(&other.children)
                .all(|(own, other)| own.has_kernel_of(other))
    }

    /// Makes this a sum or a product, and returns its operands' encodings.
    pub(crate) fn combined(&mut self, operation: Operation, count: usize) -> &mut [Encoding] {
        self.node = Node::Combined(operation);
        self.children.resize_with(count, Self::default);
        &mut self.children
    }

    /// Makes this a leaf, where `feature(f, i, origin)` is feature `f` of row `i`.
    ///
    /// The origin is a typical row, shared by all sets that are compared with each other.
    /// Subtracting it first keeps the digits of inputs such as time stamps.
    pub(crate) fn leaf(
        &mut self,
        formula: impl Formula + 'static,
        x: MatRef<'_, f64>,
        width: usize,
        feature: impl Fn(usize, usize, &[f64]) -> f64,
    ) -> Result<(), KernelError> {
        if !self.inherits {
            self.origin.clear();
            self.origin.extend(x.col_iter().map(typical));
        }
        KernelError::check_size("input columns", self.origin.len(), x.ncols())?;
        self.node = Node::Leaf(Arc::new(formula));
        self.width = width;
        self.children.clear();
        self.features.clear();
        self.features.resize(x.nrows().div_ceil(TILE) * width, Lane::ZERO);
        for (index, lane) in self.features.iter_mut().enumerate() {
            let first = index / width * TILE;
            let column = index % width;
            for (row, slot) in (first..x.nrows()).zip(&mut lane.0) {
                *slot = feature(column, row, &self.origin);
                // Half the range, so that differences are finite too.
                if !(2.0 * *slot).is_finite() {
                    return Err(KernelError::NotFinite {
                        what: "the scaled input",
                        row,
                        column,
                        value: 2.0 * *slot,
                    });
                }
            }
        }
        Ok(())
    }

    /// Feature `f` of row `i` of a leaf.
    pub(crate) fn feature(&self, f: usize, i: usize) -> f64 {
        self.features[i / TILE * self.width + f].0[i % TILE]
    }

    pub(crate) fn origin(&self, column: usize) -> f64 {
        self.origin[column]
    }

    /// The terms of the outermost sum, with nested sums opened up.
    pub(super) fn terms(&self) -> Vec<&Self> {
        match self.node {
            Node::Combined(Operation::Sum) => self.children.iter().flat_map(Self::terms).collect(),
            _ => vec![self],
        }
    }

    /// Each feature that distances are taken in, by its leaf and its number there, with its weight.
    pub(super) fn metric_features(&self) -> Vec<(&Self, usize, f64)> {
        /// A term with less than this share of a sum's variance counts for less, in proportion.
        const MINOR: f64 = 0.01;
        if let Node::Leaf(formula) = &self.node {
            let width = if formula.has_metric() { self.width } else { 0 };
            return (0..width).map(|f| (self, f, 1.0)).collect();
        }
        let is_sum = matches!(self.node, Node::Combined(Operation::Sum));
        let whole: f64 = self.children.iter().filter_map(Self::stationary_variance).sum();
        let mut features = Vec::new();
        for child in &self.children {
            let variance = child.stationary_variance().filter(|_| is_sum && whole > 0.0);
            let factor = variance.map_or(1.0, |own| (own / whole / MINOR).sqrt().min(1.0));
            let own = child.metric_features().into_iter();
            features.extend(own.map(|(leaf, f, weight)| (leaf, f, factor * weight)));
        }
        features
    }

    /// The variance of a kernel that is made of radial ones alone.
    pub(super) fn stationary_variance(&self) -> Option<f64> {
        let children = self.children.iter().map(Self::stationary_variance);
        match &self.node {
            Node::Leaf(formula) => match formula.random_features() {
                Some(RandomFeatures::Radial(distance)) => Some(distance.variance),
                _ => None,
            },
            Node::Combined(Operation::Product) => children.product(),
            Node::Combined(Operation::Sum) | Node::Wrapper => children.sum(),
        }
    }

    /// The leaves whose features are labels.
    pub(super) fn label_leaves(&self) -> Vec<&Self> {
        match &self.node {
            Node::Leaf(formula)
                if matches!(formula.random_features(), Some(RandomFeatures::Labels { .. })) =>
            {
                vec![self]
            }
            _ => self.children.iter().flat_map(Self::label_leaves).collect(),
        }
    }

    /// A copy of the given rows, fit for evaluating but not for decoding.
    pub(super) fn gather(&self, rows: &[usize]) -> Self {
        let width = self.leaf_width();
        let mut features = vec![Lane::ZERO; rows.len().div_ceil(TILE) * width];
        for (block, rows) in features.chunks_mut(width.max(1)).zip(rows.chunks(TILE)) {
            for (slot, &row) in rows.iter().enumerate() {
                block
                    .iter_mut()
                    .zip(self.block(row / TILE))
                    .for_each(|(to, from)| to.0[slot] = from.0[row % TILE]);
            }
        }
        let children = self.children.iter().map(|child| child.gather(rows)).collect();
        self.holding(features, children)
    }

    /// A copy of its `len` rows and then the `more` rows of `others`, fit for evaluating.
    pub(super) fn followed_by(&self, len: usize, others: &Self, more: usize) -> Self {
        let width = self.leaf_width();
        let mut features = self.features[..len.div_ceil(TILE) * width].to_vec();
        features.resize((len + more).div_ceil(TILE) * width, Lane::ZERO);
        for (row, place) in (0..more).zip(len..) {
            let lanes = features[place / TILE * width..][..width].iter_mut();
            lanes.enumerate().for_each(|(f, lane)| lane.0[place % TILE] = others.feature(f, row));
        }
        let pairs = self.children.iter().zip(&others.children);
        self.holding(
            features,
            pairs.map(|(own, other)| own.followed_by(len, other, more)).collect(),
        )
    }

    /// How many features it has of its own.
    pub(super) fn leaf_width(&self) -> usize {
        if let Node::Leaf(_) = self.node { self.width } else { 0 }
    }

    /// The same node, for other points.
    fn holding(&self, features: Vec<Lane>, children: Vec<Self>) -> Self {
        Self {
            node: self.node.clone(),
            children,
            features,
            width: self.leaf_width(),
            identity: self.identity,
            origin: self.origin.clone(),
            ..Self::default()
        }
    }

    pub(super) fn block(&self, block: usize) -> &[Lane] {
        &self.features[block * self.width..][..self.width]
    }

    /// Takes over the origins of the set that these points will be compared with.
    pub(super) fn inherit(&mut self, reference: &Self) {
        self.origin.clone_from(&reference.origin);
        self.inherits = true;
        self.identity = 0;
        self.children.resize_with(reference.children.len(), Self::default);
        self.children
            .iter_mut()
            .zip(&reference.children)
            .for_each(|(own, other)| own.inherit(other));
    }

    /// Forgets inherited origins.
    pub(super) fn stand_alone(&mut self) {
        self.inherits = false;
        self.identity = 0;
        self.children.iter_mut().for_each(Self::stand_alone);
    }

    /// Gives each leaf its place in an adjoint block, from `offset` on, and returns the end.
    pub(super) fn lay_out(&mut self, offset: usize) -> usize {
        self.offset = offset;
        let end = self.children.iter_mut().fold(offset, |offset, child| child.lay_out(offset));
        let below: usize = self.children.iter().map(|child| child.tiles).sum();
        let (tiles, lanes) = match &self.node {
            Node::Leaf(formula) => {
                (1 + formula.tiles(), self.width + formula.scalars().div_ceil(TILE))
            }
            Node::Combined(_) => (2 + below, 0),
            Node::Wrapper => (below, 0),
        };
        self.tiles = tiles;
        end + lanes
    }
}

/// The median of a few evenly spaced values, which one outlier cannot move.
fn typical(column: ColRef<'_, f64>) -> f64 {
    let n = column.nrows();
    if n == 0 {
        return 0.0;
    }
    let mut sample: [f64; 9] = std::array::from_fn(|k| column[(2 * k + 1) * n / 18]);
    *sample.select_nth_unstable_by(4, f64::total_cmp).1
}
