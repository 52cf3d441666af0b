//! Draws from a kernel's prior that can be evaluated anywhere, by random features (Rahimi and Recht,
//! 2007).
//!
//! Each leaf gives many independent random functions whose covariance is the leaf's own. Sums and
//! products of those have the sum's and the product's, and their average is nearly Gaussian.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par, unzip, zip};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::encoding::Node;
use super::{Adjoint, Encoding, Operation, Points, RandomFeatures, TILE};
use crate::KernelError;
use crate::formulas::Walk;
use crate::simd::cos_in_place;

/// With this many, one draw's own covariance is within a few percent of the kernel's.
const FEATURES: usize = 1024;

/// One draw of a function from the prior of a built-in kernel. A [`White`](crate::White) term belongs
/// to rows and not to places, so it is left out.
///
/// ```
/// use gp_kernels::{Points, Rbf, faer::mat};
/// use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let kernel = Rbf::isotropic().with_lengthscale(2.0);
/// let points = Points::new(&kernel, mat![[0.0]].as_ref())?;
/// let function = points.random_function(&mut Xoshiro256PlusPlus::seed_from_u64(0))?;
/// let values = function.values(&points.others(&kernel, mat![[5.0], [5.001]].as_ref())?)?;
/// assert!((values[0] - values[1]).abs() < 0.01);
/// # Ok::<(), gp_kernels::KernelError>(())
/// ```
#[derive(Debug)]
pub struct RandomFunction {
    /// No rows, but what other points must be encoded beside.
    reference: Points,
    root: Part,
}

/// A node of the kernel's tree.
#[derive(Debug)]
enum Part {
    /// A leaf's features a become a W + b, or a function of that times an amplitude.
    Affine { weights: Mat<f64>, biases: Vec<f64>, amplitudes: Option<(Wave, Vec<f64>)> },
    /// Each operand with the child of the encoding that it reads, or with none if it reads the same.
    Combined(Operation, Vec<(Option<usize>, Part)>),
}

/// The function that random features are made of.
#[derive(Clone, Copy, Debug)]
enum Wave {
    Cosine,
    Step,
    Ramp,
}

impl Wave {
    /// Replaces each argument by the wave's value there.
    fn values(self, at: &mut [f64]) {
        match self {
            Self::Cosine => cos_in_place(at),
            Self::Step => at.iter_mut().for_each(|at| *at = f64::from(*at > 0.0)),
            Self::Ramp => at.iter_mut().for_each(|at| *at = at.max(0.0)),
        }
    }

    /// Replaces each argument by the wave's slope there.
    fn slopes(self, at: &mut [f64]) {
        match self {
            Self::Cosine => {
                at.iter_mut().for_each(|at| *at += FRAC_PI_2);
                cos_in_place(at);
            }
            Self::Step => at.fill(0.0),
            Self::Ramp => Self::Step.values(at),
        }
    }
}

impl Points {
    /// Draws a function, to be evaluated at these points or at any [others](Self::others) beside them.
    pub fn random_function(&self, rng: &mut dyn Rng) -> Result<RandomFunction, KernelError> {
        Ok(RandomFunction { reference: self.select(&[]), root: Part::draw(&self.root, rng)? })
    }

    /// The part of each point's variance that white terms give, and a [`RandomFunction`] lacks.
    pub fn white_variances(&self) -> Vec<f64> {
        (0..self.len())
            .map(|i| (self.root.variance(i) - smooth_variance(&self.root, i)).max(0.0))
            .collect()
    }
}

fn smooth_variance(node: &Encoding, i: usize) -> f64 {
    let children = node.children.iter().map(|child| smooth_variance(child, i));
    match &node.node {
        Node::Leaf(formula) if matches!(formula.random_features(), Some(RandomFeatures::White)) => {
            0.0
        }
        Node::Leaf(_) => node.variance(i),
        Node::Combined(Operation::Product) => children.product(),
        Node::Combined(Operation::Sum) | Node::Wrapper => children.sum(),
    }
}

impl RandomFunction {
    /// Its value at each point.
    pub fn values(&self, points: &Points) -> Result<Vec<f64>, KernelError> {
        self.reference.check_related(points)?;
        let mut values = Vec::with_capacity(points.len());
        for block in 0..points.blocks() {
            let features = self.root.forward(&points.root, Rows::of(points, block));
            values.extend(features.col_iter().map(|own| own.sum() / (FEATURES as f64).sqrt()));
        }
        Ok(values)
    }

    /// Pulls the sum of its values back into `adjoint`. [`Points::decode`] then gives its gradient
    /// at each point.
    pub fn pullback(&self, points: &Points, adjoint: &mut Adjoint) -> Result<(), KernelError> {
        self.reference.check_related(points)?;
        let len = adjoint.reset(points, 1);
        for (block, lanes) in adjoint.lanes.chunks_mut(len.max(1)).enumerate() {
            let rows = Rows::of(points, block);
            let by_features = Mat::full(FEATURES, rows.count, (FEATURES as f64).sqrt().recip());
            self.root.backward(&points.root, rows, by_features, lanes);
        }
        Ok(())
    }
}

/// The points of one block.
#[derive(Clone, Copy)]
struct Rows {
    block: usize,
    count: usize,
}

impl Rows {
    fn of(points: &Points, block: usize) -> Self {
        Self { block, count: TILE.min(points.len() - block * TILE) }
    }
}

fn normals(count: usize, std: f64, rng: &mut dyn Rng) -> Vec<f64> {
    (0..count).map(|_| std * rng.sample::<f64, _>(StandardNormal)).collect()
}

impl Part {
    fn draw(node: &Encoding, rng: &mut dyn Rng) -> Result<Self, KernelError> {
        let operation = match &node.node {
            Node::Leaf(formula) => {
                let features = formula.random_features().ok_or(KernelError::NoRandomFeatures)?;
                return Ok(Self::draw_leaf(features, node, rng));
            }
            Node::Combined(operation) => *operation,
            Node::Wrapper => Operation::Sum,
        };
        let child = |(index, child)| Ok((Some(index), Self::draw(child, rng)?));
        let operands =
            node.children.iter().enumerate().map(child).collect::<Result<_, KernelError>>()?;
        Ok(Self::Combined(operation, operands))
    }

    fn draw_leaf(features: RandomFeatures, leaf: &Encoding, rng: &mut dyn Rng) -> Self {
        let width = leaf.width;
        match features {
            RandomFeatures::Walk(walk) => {
                let offsets = leaf.features.iter().flat_map(|lane| lane.0);
                let farthest =
                    offsets.fold(walk.shape.lead, |farthest, offset| farthest.max(offset.abs()));
                Self::walk(walk, if farthest > 0.0 { farthest } else { 1.0 }, rng)
            }
            RandomFeatures::Radial(formula) => Self::cosines(
                formula.profile.frequencies(width, FEATURES, rng),
                formula.variance,
                rng,
            ),
            RandomFeatures::Dot(formula) => {
                let factor = |_| {
                    let weights = Mat::from_fn(width, FEATURES, |_, _| rng.sample(StandardNormal));
                    let biases = normals(FEATURES, formula.shift.sqrt(), rng);
                    (None, Self::Affine { weights, biases, amplitudes: None })
                };
                Self::Combined(Operation::Product, (0..formula.degree).map(factor).collect())
            }
            // Over uniform frequencies, the cosine of any whole difference but zero averages out.
            RandomFeatures::Labels { variance } => {
                let frequencies = Mat::from_fn(width, FEATURES, |_, _| TAU * rng.random::<f64>());
                Self::cosines(frequencies, variance, rng)
            }
            RandomFeatures::White => Self::Combined(Operation::Sum, Vec::new()),
        }
    }

    fn cosines(frequencies: Mat<f64>, variance: f64, rng: &mut dyn Rng) -> Self {
        Self::Affine {
            weights: frequencies,
            biases: (0..FEATURES).map(|_| TAU * rng.random::<f64>()).collect(),
            amplitudes: Some((Wave::Cosine, normals(FEATURES, (2.0 * variance).sqrt(), rng))),
        }
    }

    /// A walk is a line, plus a step or a ramp from each place where its noise acts. The places are drawn from a
    /// Cauchy distribution of this `reach`, and weighted to make up for it.
    fn walk(Walk { shape, variance, tilt }: Walk, reach: f64, rng: &mut dyn Rng) -> Self {
        let [level, slope] = shape.at_origin().map(|own| variance * own);
        let [levels, slopes] = [level, slope + tilt].map(|own| normals(FEATURES, own.sqrt(), rng));
        let line = Self::Affine {
            weights: Mat::from_fn(1, FEATURES, |_, j| slopes[j]),
            biases: levels,
            amplitudes: None,
        };
        let places: Vec<f64> =
            (0..FEATURES).map(|_| (PI * (rng.random::<f64>() - 0.5)).tan()).collect();
        let mut amplitudes = normals(FEATURES, (variance * PI * reach).sqrt(), rng);
        amplitudes
            .iter_mut()
            .zip(&places)
            .for_each(|(amplitude, place)| *amplitude *= place.hypot(1.0));
        let bends = Self::Affine {
            weights: Mat::from_fn(1, FEATURES, |_, j| places[j].signum()),
            biases: places.iter().map(|place| -reach * place.abs()).collect(),
            amplitudes: Some((if shape.order == 1 { Wave::Step } else { Wave::Ramp }, amplitudes)),
        };
        Self::Combined(Operation::Sum, vec![(None, line), (None, bends)])
    }

    /// A row for each feature, and a column for each point.
    fn forward(&self, node: &Encoding, rows: Rows) -> Mat<f64> {
        match self {
            Self::Affine { weights, biases, amplitudes } => {
                let mut values = affine(node, rows, weights.as_ref(), biases);
                if let Some((wave, amplitudes)) = amplitudes {
                    apply(&mut values, amplitudes, |at| wave.values(at));
                }
                values
            }
            Self::Combined(operation, operands) => {
                let mut values =
                    Mat::full(FEATURES, rows.count, f64::from(*operation == Operation::Product));
                for (child, operand) in operands {
                    let other = operand.forward(child_of(node, *child), rows);
                    match operation {
                        Operation::Sum => values += other,
                        Operation::Product => multiply(&mut values, &other),
                    }
                }
                values
            }
        }
    }

    fn backward(
        &self,
        node: &Encoding,
        rows: Rows,
        mut by_values: Mat<f64>,
        lanes: &mut [super::Lane],
    ) {
        match self {
            Self::Affine { weights, biases, amplitudes } => {
                if let Some((wave, amplitudes)) = amplitudes {
                    let mut slopes = affine(node, rows, weights.as_ref(), biases);
                    apply(&mut slopes, amplitudes, |at| wave.slopes(at));
                    multiply(&mut by_values, &slopes);
                }
                let sums = super::view_mut(&mut lanes[node.offset..], rows.count, node.width);
                matmul(sums, Accum::Add, by_values.transpose(), weights.transpose(), 1.0, Par::Seq);
            }
            Self::Combined(operation, operands) => {
                let factors = operands.iter().filter(|_| *operation == Operation::Product);
                let factors: Vec<_> = factors
                    .map(|(child, part)| part.forward(child_of(node, *child), rows))
                    .collect();
                for (index, (child, operand)) in operands.iter().enumerate() {
                    let mut by_operand = by_values.clone();
                    let others = factors.iter().enumerate().filter(|(other, _)| *other != index);
                    others.for_each(|(_, factor)| multiply(&mut by_operand, factor));
                    operand.backward(child_of(node, *child), rows, by_operand, lanes);
                }
            }
        }
    }
}

fn child_of(node: &Encoding, child: Option<usize>) -> &Encoding {
    child.map_or(node, |index| &node.children[index])
}

fn affine(leaf: &Encoding, rows: Rows, weights: MatRef<'_, f64>, biases: &[f64]) -> Mat<f64> {
    let mut values = Mat::from_fn(FEATURES, rows.count, |j, _| biases[j]);
    let features = super::view(leaf.block(rows.block), rows.count, leaf.width);
    matmul(values.as_mut(), Accum::Add, weights.transpose(), features.transpose(), 1.0, Par::Seq);
    values
}

/// Passes each point's arguments through `wave`, and scales each feature by its amplitude.
fn apply(arguments: &mut Mat<f64>, amplitudes: &[f64], wave: impl Fn(&mut [f64])) {
    for point in 0..arguments.ncols() {
        let own = arguments.col_as_slice_mut(point);
        wave(own);
        own.iter_mut().zip(amplitudes).for_each(|(value, amplitude)| *value *= amplitude);
    }
}

fn multiply(values: &mut Mat<f64>, factors: &Mat<f64>) {
    zip!(values, factors).for_each(|unzip!(value, factor)| *value *= factor);
}
