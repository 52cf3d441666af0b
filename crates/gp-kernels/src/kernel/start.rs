use std::cell::RefCell;
use std::rc::Rc;

use faer::{ColRef, MatRef};

use super::spectrum::Spectrum;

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
    /// What the earlier parts of a composite kernel have started from.
    claims: Rc<RefCell<Vec<(&'static str, u64)>>>,
}

impl<'a> Start<'a> {
    /// The start numbered `attempt`, for a kernel that should explain `variance` of `y` over `x`.
    pub fn new(x: MatRef<'a, f64>, y: ColRef<'a, f64>, variance: f64, attempt: usize) -> Self {
        Self { x, y, variance, attempt, claims: Rc::default() }
    }

    /// The same start, for a kernel that sees other inputs.
    #[must_use]
    pub fn on<'b>(self, x: MatRef<'b, f64>) -> Start<'b>
    where
        'a: 'b,
    {
        Start { x, ..self }
    }

    /// The standard deviation of each column of the inputs, and zero for a constant one.
    pub fn spreads(&self) -> Vec<f64> {
        self.x.col_iter().map(|column| mean_and_spread(column).1).collect()
    }

    /// How many earlier parts started the same kind of parameter from these inputs. Twins that
    /// start alike would stay alike.
    pub(crate) fn claim(&self, kind: &'static str) -> usize {
        let claim = (kind, self.spreads().iter().sum::<f64>().to_bits());
        let mut claims = self.claims.borrow_mut();
        claims.push(claim);
        claims.iter().filter(|earlier| **earlier == claim).count() - 1
    }

    /// This attempt's factor on the usual lengthscale of a column.
    ///
    /// The first attempts move all columns together, down to a few spacings between rows. Where
    /// columns can stand in for each other, optima differ in which they ignore, so later attempts
    /// give each column its own factor, up to one that all but switches it off.
    pub(crate) fn stretch(&self, column: usize) -> f64 {
        let short = (8.0 * (self.x.nrows() as f64).powf(-1.0 / self.x.ncols() as f64)).min(0.3);
        match self.attempt {
            0 => 1.0,
            1 => short,
            2 => 3.0,
            3 => short.sqrt(),
            attempt => {
                // The fractional parts of cubes times an irrational are spread like random numbers.
                let uniform = (0.618_033_988_749_895
                    * (((101 * attempt + column) % 4999) as f64).powi(3))
                .fract();
                short * (30.0 / short).powf(uniform)
            }
        }
    }

    pub(crate) fn spectrum(&self, column: usize) -> Spectrum {
        Spectrum::new(self.x.col(column), self.y)
    }
}

/// The mean and the standard deviation (divisor n), free of overflow and of cancellation.
pub fn mean_and_spread(values: ColRef<'_, f64>) -> (f64, f64) {
    let Some(&first) = values.iter().next() else { return (0.0, 0.0) };
    let n = values.nrows() as f64;
    let mean = first + values.iter().map(|v| (v - first) / n).sum::<f64>();
    let largest = values.iter().fold(0.0, |largest: f64, v| largest.max((v - mean).abs()));
    if largest == 0.0 {
        return (mean, 0.0);
    }
    (
        mean,
        largest * (values.iter().map(|v| ((v - mean) / largest).powi(2)).sum::<f64>() / n).sqrt(),
    )
}
