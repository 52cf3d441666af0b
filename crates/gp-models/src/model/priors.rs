//! The priors that the default fit puts on parameters which are left to the data.
//!
//! Each is centred on a multiple of the parameter's first start, and so has the data's own scale. A
//! positive parameter's prior is a density of its logarithm. The numbers are heuristics, chosen for
//! honest intervals on generated functions.

use gp_kernels::{Role, mean_and_spread};

use super::Model;
use super::layout::Slot;
use crate::data::Data;

/// Normal near its centre, with exponential tails. The lower one begins at about `knee` standard
/// deviations, so that the data can still show that there is no noise, or detail on any scale.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Shape {
    /// The centre, as a multiple of the first start.
    multiple: f64,
    std: f64,
    knee: f64,
}

const LENGTHSCALE: Shape = Shape { multiple: 1.6, std: 1.4, knee: 2.0 };
const VARIANCE: Shape = Shape { multiple: 2.5, std: 1.4, knee: 2.0 };
const NOISE: Shape = Shape { multiple: 0.7, std: 1.4, knee: 1.0 };
const SHARE: Shape = Shape { multiple: 1.0, std: 1.4, knee: 0.2 };
const OTHER: Shape = Shape { multiple: 1.0, std: 2.0, knee: 2.0 };

/// The standard deviation of a loading. With two outputs, one and two of these are correlations of 0.6 and 0.88. Under a
/// wider prior, outputs whose ranges merely touch come out as strongly correlated.
const LOADING: f64 = 0.7;

/// The upper tail begins here. A function that is all but a polynomial needs vast scales.
const UPPER_KNEE: f64 = 3.0;

/// A handful of rows often understates the targets' spread, and with it the first start. The priors on
/// their size are centred higher by the factor 1 + this / rows². Classes and counts have a scale of their own.
const FEW_ROWS_ALLOWANCE: f64 = 30.0;

/// A kernel's lengthscales share one factor, from which each column deviates by Student's t with these
/// degrees of freedom. Its heavy tails let a few columns matter much more than the rest.
const DEGREES_OF_FREEDOM: f64 = 3.0;

/// The scale of those deviations is this over the root of the number of columns, and at most 1. A
/// wide table then stays close to isotropic until the data says otherwise.
const DEVIATION: f64 = 2.0;

/// From this many columns, the evidence chooses between that scale and this share of it.
const WIDE_COLUMNS: usize = 10;
const NARROWING: f64 = 0.2;

impl Shape {
    fn times(self, factor: f64) -> Self {
        Self { multiple: factor * self.multiple, ..self }
    }

    /// The log-density at this logarithm over the centre's, and minus its slope over that logarithm.
    fn at(self, log_ratio: f64) -> (f64, f64) {
        let z = log_ratio / self.std;
        let knee = if z < 0.0 { self.knee } else { UPPER_KNEE };
        let root = (z / knee).hypot(1.0);
        (knee * knee * (1.0 - root), (self.std * self.std * root).recip())
    }
}

/// Parameters are known by their place among the model's [`Slot`]s.
#[derive(Clone, Debug, PartialEq)]
enum Term {
    /// Positive parameters with their centres, which share a factor if there are several.
    Positive {
        shape: Shape,
        centres: Vec<(usize, f64)>,
    },
    Normal {
        slot: usize,
        mean: f64,
        std: f64,
    },
    /// The further factor exp(−value / scale).
    Exponential {
        slot: usize,
        scale: f64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Priors {
    terms: Vec<Term>,
    /// A factor on the scale of the lengthscales' deviations.
    narrowing: f64,
}

impl Priors {
    /// For a model that is at its first start from this data.
    pub fn around(first: &Model<'_>, data: &Data) -> Self {
        let slots: Vec<(usize, Slot<'_>)> = first.slots().into_iter().enumerate().collect();
        let is_discrete = first.likelihood().is_some_and(|own| own.is_discrete());
        let is_of_counts = first.likelihood().is_some_and(|own| own.is_of_counts());
        let allowance =
            if is_discrete { 1.0 } else { 1.0 + FEW_ROWS_ALLOWANCE / (data.rows() as f64).powi(2) };
        let mut terms = Vec::new();
        // A run of lengthscales belongs to one kernel.
        for run in slots.chunk_by(|(_, a), (_, b)| a.role == b.role) {
            let open = run.iter().enumerate().filter(|(_, (_, slot))| slot.param.is_left_to_data());
            let positive = |shape: Shape| {
                let positives = open.clone().filter(|(_, (_, slot))| !slot.param.is_signed());
                positives
                    .map(move |(_, (index, slot))| (*index, shape.multiple * slot.param.value()))
            };
            let each = |shape| {
                positive(shape).map(move |centre| Term::Positive { shape, centres: vec![centre] })
            };
            let normals = |prior: &dyn Fn(usize) -> Option<(f64, f64)>| {
                let term = |(place, &(slot, _)): (usize, &(usize, Slot<'_>))| {
                    prior(place).map(|(mean, std)| Term::Normal { slot, mean, std })
                };
                open.clone().filter_map(term).collect::<Vec<_>>()
            };
            match run[0].1.role {
                Role::Lengthscale => terms.push(Term::Positive {
                    shape: LENGTHSCALE,
                    centres: positive(LENGTHSCALE).collect(),
                }),
                Role::Variance => {
                    terms.extend(each(VARIANCE.times(allowance * allowance)));
                    // A mean rate grows as exp(variance / 2), so one draw from a long tail would swamp the
                    // average. This cuts the tail off at about the guesses' variance, or at 1 if that is more.
                    if is_of_counts {
                        let (_, std) = mean_and_spread(data.guesses.col(0));
                        let reach = if std > 0.0 { std.powi(-2).max(1.0) } else { 1.0 };
                        terms.extend(
                            positive(OTHER).map(|(slot, start)| Term::Exponential {
                                slot,
                                scale: reach * start,
                            }),
                        );
                    }
                }
                Role::Noise => terms.extend(each(NOISE.times(allowance))),
                Role::Level => {
                    terms.extend(normals(&|target| first.observation.level_prior(target)))
                }
                Role::Slope => terms.extend(normals(&|place| {
                    let moments = &first.observation.input_moments;
                    let (_, std) = moments[place % moments.len()];
                    (std > 0.0)
                        .then(|| (0.0, first.observation.slope_prior(place / moments.len(), std)))
                })),
                Role::Share => terms.extend(each(SHARE)),
                Role::Loading => terms.extend(normals(&|_| Some((0.0, LOADING)))),
                _ => terms.extend(each(OTHER)),
            }
        }
        Self { terms, narrowing: 1.0 }
    }

    /// For a wide table, the rival prior under which the columns matter all but equally. With it comes
    /// what the logarithm of its normalising constant gains over this one's.
    pub fn narrowed(&self) -> Option<(Self, f64)> {
        let deviations = self.terms.iter().map(|term| match term {
            Term::Positive { centres, .. } => centres.len().saturating_sub(1),
            _ => 0,
        });
        let is_wide = deviations.clone().any(|count| count + 1 >= WIDE_COLUMNS);
        let gain = -(deviations.sum::<usize>() as f64) * NARROWING.ln();
        is_wide.then(|| (Self { narrowing: NARROWING, ..self.clone() }, gain))
    }

    /// Their log-density, up to a constant. Each derivative is handed to `slope` with its position
    /// in the full layout.
    pub fn log_density(&self, slots: &[Slot<'_>], slope: &mut dyn FnMut(usize, f64)) -> f64 {
        let of_term = |term: &Term| match term {
            &Term::Normal { slot, mean, std } => {
                let z = (slots[slot].param.value() - mean) / std;
                slope(slots[slot].full, -z / std);
                -0.5 * z * z
            }
            &Term::Exponential { slot, scale } => {
                slope(slots[slot].full, -scale.recip());
                -slots[slot].param.value() / scale
            }
            Term::Positive { shape, centres } => {
                let log_ratio =
                    |&(slot, centre): &(usize, f64)| (slots[slot].param.value() / centre).ln();
                let mut logs: Vec<f64> = centres.iter().map(log_ratio).collect();
                let value = log_density_of_logs(*shape, self.narrowing, &mut logs);
                for (&(slot, _), by_log) in centres.iter().zip(logs) {
                    slope(slots[slot].full, by_log / slots[slot].param.value());
                }
                value
            }
        };
        self.terms.iter().map(of_term).sum()
    }
}

/// The log-density of logarithms with a shared part, at the likeliest value of that part. Each is
/// replaced by the derivative by it.
fn log_density_of_logs(shape: Shape, narrowing: f64, logs: &mut [f64]) -> f64 {
    if let [only] = logs {
        let (value, weight) = shape.at(*only);
        *only *= -weight;
        return value;
    }
    let nu = DEGREES_OF_FREEDOM;
    let width =
        nu * (narrowing * DEVIATION).powi(2) / (logs.len() as f64).max(DEVIATION * DEVIATION);
    let weight = |deviation: f64| (nu + 1.0) / (width + deviation * deviation);
    // Iteratively reweighted least squares, which gains a digit every few steps.
    let mut shared = logs.iter().sum::<f64>() / logs.len().max(1) as f64;
    for _ in 0..100 {
        let weighted: f64 = logs.iter().map(|log| weight(log - shared) * log).sum();
        let total: f64 = logs.iter().map(|log| weight(log - shared)).sum();
        let last = shared;
        shared = weighted / (total + shape.at(last).1);
        if (shared - last).abs() < 1e-9 {
            break;
        }
    }
    let mut value = shape.at(shared).0;
    for log in logs {
        let deviation = *log - shared;
        value -= 0.5 * (nu + 1.0) * (deviation * deviation / width).ln_1p();
        *log = -weight(deviation) * deviation;
    }
    value
}
