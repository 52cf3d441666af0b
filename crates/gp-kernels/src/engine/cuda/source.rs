//! A kernel tree as two device functions of one pair of points: its covariance, and the pullback of that.

use std::ops::{Add, Mul};

use super::symbol::{Symbol, Trace};
use crate::DeviceError;
use crate::engine::encoding::Node;
use crate::engine::{BuiltIn, Encoding, Formula, Operation};
use crate::formulas::profile::Correlation;
use crate::formulas::{Distance, Profile, matern};
use crate::simd::{EXP_TAIL, Real};

/// Each thread holds its points' features. With this many they take gigabytes, and the CPU is as fast.
const MOST_FEATURES: usize = 512;

/// A leaf's place on the device. A point holds the features of all the leaves, and its gradient has a
/// slot for each of those and then for each of the formulas' own numbers.
pub(super) struct Leaf<'a> {
    pub encoding: &'a Encoding,
    pub formula: &'a dyn Formula,
    pub first_feature: usize,
    pub first_scalar: usize,
}

/// The leaves from left to right.
pub(super) fn leaves(root: &Encoding) -> Vec<Leaf<'_>> {
    let mut leaves = Vec::new();
    let mut pending = vec![root];
    let mut first_feature = 0;
    let mut first_scalar = feature_count(root);
    while let Some(encoding) = pending.pop() {
        pending.extend(encoding.children.iter().rev());
        if let Node::Leaf(formula) = &encoding.node {
            leaves.push(Leaf { encoding, formula: &**formula, first_feature, first_scalar });
            first_feature += encoding.width;
            first_scalar += formula.scalars();
        }
    }
    leaves
}

pub(super) fn feature_count(node: &Encoding) -> usize {
    node.leaf_width() + node.children.iter().map(feature_count).sum::<usize>()
}

/// A kernel's source, which depends on its structure alone, and the numbers that it reads.
pub(super) struct Program {
    pub source: String,
    pub constants: Vec<f64>,
    /// How many numbers a point's gradient has.
    pub slots: usize,
}

impl Program {
    pub fn new(root: &Encoding) -> Result<Self, DeviceError> {
        let found = feature_count(root);
        if found > MOST_FEATURES {
            return Err(DeviceError::TooManyFeatures { found, most: MOST_FEATURES });
        }
        let leaves = leaves(root);
        let slots = found + leaves.iter().map(|leaf| leaf.formula.scalars()).sum::<usize>();
        let trace = Trace::default();
        let traced = Traced::new(root, &mut leaves.iter(), &trace)?;
        let value = traced.value;
        let forward = trace.body();
        traced.pull_back(trace.define("weight"));
        let both_ways = trace.body();

        let series = EXP_TAIL.map(|term| format!("{term:e}")).join(", ");
        let arithmetic = include_str!("arithmetic.cu");
        let pair = "const Point& a, const Point& b, const real* constants";
        let source = format!(
            "#define EXP_TAIL {series}\n{arithmetic}\n\
             INLINE real covariance({pair}) {{\n{forward}  return {value};\n}}\n\
             INLINE void pull_back({pair}, real weight, real* gradient) {{\n{both_ways}}}\n"
        );
        Ok(Self { source, constants: trace.constants.take(), slots })
    }
}

/// A subtree whose value has been traced.
struct Traced<'t> {
    value: Symbol<'t>,
    inside: Inside<'t>,
}

enum Inside<'t> {
    Combined(Operation, Vec<Traced<'t>>),
    Leaf {
        /// The function that pulls a weight back to the features, and the slope that scales the weight.
        by_features: Option<(String, Symbol<'t>)>,
        by_scalars: Vec<Symbol<'t>>,
        first_scalar: usize,
    },
}

impl<'t> Traced<'t> {
    fn new(
        node: &Encoding,
        leaves: &mut std::slice::Iter<'_, Leaf<'_>>,
        trace: &'t Trace,
    ) -> Result<Self, DeviceError> {
        let operation = match node.node {
            Node::Leaf(_) => return Self::leaf(leaves.next().expect("it is listed"), trace),
            Node::Wrapper => Operation::Sum,
            Node::Combined(operation) => operation,
        };
        let children = node.children.iter().map(|child| Self::new(child, leaves, trace));
        let children = children.collect::<Result<Vec<_>, _>>()?;
        let combine = if operation == Operation::Sum { Add::add } else { Mul::mul };
        let value = children.iter().map(|child| child.value).reduce(combine);
        let value = value.unwrap_or_else(|| trace.define("0"));
        Ok(Self { value, inside: Inside::Combined(operation, children) })
    }

    fn leaf(leaf: &Leaf<'_>, trace: &'t Trace) -> Result<Self, DeviceError> {
        let function =
            |name: &str| format!("{name}<{}, {}>", leaf.first_feature, leaf.encoding.width);
        let compare = |name: &str| trace.define(format_args!("{}(a, b)", function(name)));
        let custom = || DeviceError::CustomKernel { name: format!("{:?}", leaf.formula) };
        let (value, by_features, mut by_scalars) =
            match leaf.formula.built_in().ok_or_else(custom)? {
                BuiltIn::Radial(Distance { profile, variance }) => {
                    let squared = compare("squared_distance");
                    let Correlation { value, slope, by_shape } = match profile {
                        Profile::Matern(smoothness) => any_matern(smoothness, squared),
                        _ => profile.at(squared),
                    };
                    let variance = squared.constant(variance);
                    let by_features = (function("pull_squared_distance"), variance * slope);
                    (variance * value, Some(by_features), vec![value, variance * by_shape])
                }
                BuiltIn::Dot(formula) => {
                    let (value, slope) = formula.at(compare("dot_product"));
                    (value, Some((function("pull_dot_product"), slope)), vec![slope])
                }
                BuiltIn::Labels { .. } | BuiltIn::White => {
                    let agreement = compare("agreement");
                    let variance = agreement.constant(leaf.formula.variance(&[], 0));
                    (variance * agreement, None, vec![agreement])
                }
            };
        by_scalars.truncate(leaf.formula.scalars());
        let first_scalar = leaf.first_scalar;
        Ok(Self { value, inside: Inside::Leaf { by_features, by_scalars, first_scalar } })
    }

    /// Traces the additions to the first point's gradient.
    fn pull_back(&self, weight: Symbol<'t>) {
        match &self.inside {
            Inside::Combined(Operation::Sum, terms) => {
                terms.iter().for_each(|term| term.pull_back(weight));
            }
            Inside::Combined(Operation::Product, factors) => {
                for (index, factor) in factors.iter().enumerate() {
                    let siblings = factors[..index].iter().chain(&factors[index + 1..]);
                    factor.pull_back(siblings.fold(weight, |share, sibling| share * sibling.value));
                }
            }
            Inside::Leaf { by_features, by_scalars, first_scalar } => {
                let trace = weight.trace;
                if let Some((function, slope)) = by_features {
                    trace.state(format_args!("{function}(a, b, {weight} * {slope}, gradient)"));
                }
                for (slot, slope) in (*first_scalar..).zip(by_scalars) {
                    trace.state(format_args!("gradient[{slot}] += {weight} * {slope}"));
                }
            }
        }
    }
}

/// Reads the table of series that the CPU reads, with selections in place of its branches.
fn any_matern(smoothness: f64, squared: Symbol<'_>) -> Correlation<Symbol<'_>> {
    use matern::{STEP, TABLE, TERMS, horner};
    let trace = squared.trace;
    let table = trace.store(matern::table(smoothness).as_flattened().as_flattened());
    let [first, last] = [*TABLE.start(), *TABLE.end()].map(|point| STEP * f64::from(point));
    let log = squared.ln();
    let clamped = log.max(log.constant(first)).min(log.constant(last));
    let point = trace.define(format_args!("rint({clamped} * real({:e}))", STEP.recip()));
    let offset = clamped - point * point.constant(STEP);

    let row = format!("{table} + {} * (int({point}) + {})", 2 * TERMS, -TABLE.start());
    let series = |skipped: usize| {
        std::array::from_fn(|k| trace.define(format_args!("constants[{row} + {}]", skipped + k)))
    };
    let (value, by_log) = horner(&series(0), offset);
    let (by_shape, _) = horner(&series(TERMS), offset);
    let within = |term| log.above(first, (log.constant(0.0) - log).above(-last, term));
    let one = log.constant(1.0);
    let coincident = one - log.above(first, one);
    Correlation {
        value: within(value) + coincident,
        slope: within(by_log / squared),
        by_shape: within(by_shape),
    }
}
