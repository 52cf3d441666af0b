//! What kernels look at in the data, to choose their starting values.

mod cycles;
mod interactions;
mod spectrum;
mod spread;
mod variogram;

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::rc::Rc;

pub use cycles::{Cycle, even_step};
use faer::{ColRef, MatRef};
use spectrum::Spectrum;
pub use spread::mean_and_spread;
use spread::{GOLDEN, robust_spread, spacing};

/// The shortest start spans this many gaps between neighbouring rows, and is at most this share of
/// the usual lengthscale.
const SHORTEST_GAPS: f64 = 5.0;
const SHORTEST_SHARE: f64 = 0.3;

/// A long start is this many usual lengthscales, and one of this many all but switches a column off.
const LONG: f64 = 3.0;
const LONGEST: f64 = 30.0;

/// If the shortest start is below this share of the usual one, two more starts lie between them.
const WIDE_RANGE: f64 = 0.01;

/// A smooth kernel's best lengthscale is a few times the distance at which correlation halves.
const HALF_DISTANCES: f64 = 2.0;

/// What a kernel may look at to choose its starting values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Start<'a> {
    /// The inputs, a row for each point.
    pub x: MatRef<'a, f64>,
    /// The targets, less their mean.
    pub y: ColRef<'a, f64>,
    /// The variance that this kernel should explain.
    pub variance: f64,
    /// Which restart this is. Attempt 0 is the best guess, and later ones should differ from it.
    pub attempt: usize,
    /// Whether the columns are the axes of one space, which has no direction of its own.
    pub(crate) is_isotropic: bool,
    /// What the earlier parts of a composite kernel have started from.
    claims: Rc<RefCell<Vec<(&'static str, u64)>>>,
    survey: Survey,
}

/// What several starts on the same data share, so that each costly look at it is taken once.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Survey {
    findings: Rc<RefCell<Findings>>,
    residuals: Option<Rc<[f64]>>,
}

/// By their kind and a digest of their inputs.
type Findings = HashMap<(&'static str, u64), Rc<dyn Any>>;

impl Survey {
    /// For starts that seek what a fit has left in these residuals. In attempt k, the kernel that
    /// comes k-th on its inputs takes their scales, and every other lengthscale starts long.
    pub fn of_residuals(residuals: &[f64]) -> Self {
        Self { residuals: Some(residuals.into()), ..Self::default() }
    }

    fn find<T: Any>(
        &self,
        kind: &'static str,
        x: MatRef<'_, f64>,
        look: impl FnOnce() -> T,
    ) -> Rc<T> {
        let mut findings = self.findings.borrow_mut();
        let finding = findings.entry((kind, digest(x))).or_insert_with(|| Rc::new(look()));
        finding.clone().downcast().expect("each kind has one type")
    }
}

/// Tells the inputs that one part of a kernel sees from those that another does.
fn digest(x: MatRef<'_, f64>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for column in x.col_iter() {
        let mix = |sum: u64, value: &f64| sum.rotate_left(7).wrapping_add(value.to_bits());
        hasher.write_u64(column.iter().fold(0, mix));
    }
    hasher.finish()
}

impl<'a> Start<'a> {
    /// The start numbered `attempt`, for a kernel that should explain `variance` of `y` over `x`.
    pub fn new(x: MatRef<'a, f64>, y: ColRef<'a, f64>, variance: f64, attempt: usize) -> Self {
        Self {
            x,
            y,
            variance,
            attempt,
            is_isotropic: false,
            claims: Rc::default(),
            survey: Survey::default(),
        }
    }

    /// The same start, sharing what others on the same data have found.
    #[doc(hidden)]
    #[must_use]
    pub fn with_survey(self, survey: Survey) -> Self {
        Self { survey, ..self }
    }

    /// The same start, for a kernel that sees other inputs.
    #[must_use]
    pub fn on<'b>(self, x: MatRef<'b, f64>) -> Start<'b>
    where
        'a: 'b,
    {
        Start { x, ..self }
    }

    /// The standard deviation of each column of the inputs, and zero for a constant one. A few far
    /// values do not inflate it.
    pub fn spreads(&self) -> Vec<f64> {
        self.x.col_iter().map(robust_spread).collect()
    }

    /// For each column, or once for all if they are `shared`, a length that puts a typical pair of
    /// rows about one apart. A constant column has none.
    pub(crate) fn typical_lengths(&self, shared: bool) -> Vec<Option<f64>> {
        let mut spreads = self.spreads();
        if shared {
            spreads = vec![spreads.into_iter().fold(0.0, f64::hypot)];
        }
        let varying = spreads.iter().filter(|spread| **spread > 0.0).count() as f64;
        spreads.into_iter().map(|spread| (spread > 0.0).then(|| spread * varying.sqrt())).collect()
    }

    /// How many earlier parts started the same kind of parameter from these inputs. Twins that
    /// start alike would stay alike.
    pub(crate) fn claim(&self, kind: &'static str) -> usize {
        let claim = (kind, digest(self.x));
        let mut claims = self.claims.borrow_mut();
        claims.push(claim);
        claims.iter().filter(|earlier| **earlier == claim).count() - 1
    }

    /// This attempt's factor on each of these typical lengths. A second kernel on the same inputs
    /// starts five times shorter than the first, and so on.
    pub(crate) fn stretches(&self, typical: &[Option<f64>]) -> Vec<f64> {
        let place = self.claim("lengthscale");
        let shortening = 0.2f64.powi((place % 5) as i32);
        let Some(residuals) = &self.survey.residuals else {
            return self.ladder(typical).into_iter().map(|factor| shortening * factor).collect();
        };
        let details =
            self.survey.find("details", self.x, || variogram::detail_lengths(self.x, residuals));
        let shortest = details.iter().flatten().copied().reduce(f64::min);
        let stretch = |(k, length): (usize, &Option<f64>)| {
            let detail = if typical.len() == 1 { shortest } else { details[k] };
            let lengths = detail.zip(*length).filter(|_| place == self.attempt);
            lengths.map_or(LONG * shortening, |(detail, typical)| HALF_DISTANCES * detail / typical)
        };
        typical.iter().enumerate().map(stretch).collect()
    }

    /// The first attempts move all columns together, down to a few gaps between rows. Where columns
    /// can stand in for each other, optima differ in which they ignore, so later attempts give each
    /// column its own factor.
    fn ladder(&self, typical: &[Option<f64>]) -> Vec<f64> {
        if self.attempt == 0 {
            return vec![1.0; typical.len()];
        }
        let units: Vec<_> = typical.iter().copied().cycle().take(self.x.ncols()).collect();
        let kind = if typical.len() == 1 { "shared spacing" } else { "spacing" };
        let gap = *self.survey.find(kind, self.x, || spacing(self.x, &units));
        let short = (SHORTEST_GAPS * gap).clamp(1e-12, SHORTEST_SHARE);
        let factor = |column: usize| match self.attempt {
            1 => short,
            2 => LONG,
            3 => short.sqrt(),
            4 if short < WIDE_RANGE => short.powf(0.75),
            5 if short < WIDE_RANGE => short.powf(0.25),
            attempt => {
                // The fractional parts of cubes times an irrational are spread like random numbers.
                let cube = (((101 * attempt + column) % 4999) as f64).powi(3);
                short * (LONGEST / short).powf((GOLDEN * cube).fract())
            }
        };
        (0..typical.len()).map(factor).collect()
    }

    pub(crate) fn spectrum(&self, column: usize) -> Rc<Spectrum> {
        let x = self.x.col(column);
        self.survey.find("spectrum", x.as_mat(), || Spectrum::new(x, self.y))
    }
}
