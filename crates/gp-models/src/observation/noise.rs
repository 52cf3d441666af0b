use faer::{Mat, MatRef};
use gp_kernels::params::{EntryMut, Walk};
use gp_kernels::{KernelError, Matern52, Param, Parameters, Points, Role};
use serde::{Deserialize, Serialize};

/// The logarithm of the factor on a varying noise's variance stays within this of zero.
const MOST_LOG_FACTOR: f64 = 30.0;

/// Independent Gaussian noise on the targets. Every figure is a standard deviation, in the
/// target's units, or in those of its [transform](crate::TargetTransform).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Noise {
    pub(crate) std: Param,
    pub(crate) known: Option<Vec<f64>>,
    /// With correlated outputs, the `std` of each after the first.
    #[serde(default)]
    pub(crate) others: Vec<Param>,
    /// Whether a fit looks for a `pattern`.
    #[serde(default)]
    pub(crate) may_vary: bool,
    #[serde(default)]
    pub(crate) pattern: Option<NoisePattern>,
    /// Whether a new point takes the median of the `known` ones, as it does in a posterior of format version 1.
    #[serde(default)]
    pub(crate) takes_median: bool,
}

impl Parameters for Noise {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        let each = |walk: &mut Walk<'a, '_>| {
            if self.others.is_empty() {
                return self.std.walk(walk);
            }
            for (output, std) in self.stds().enumerate() {
                walk.scope(format_args!("[{output}]"), |walk| std.walk(walk));
            }
        };
        walk.role(Role::Noise, |walk| walk.scope("std", each));
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        self.std.walk_mut(visit);
        self.others.walk_mut(visit);
    }
}

impl Noise {
    /// The same for every row, started from the data and learned. This is the default.
    pub fn learned() -> Self {
        Param::automatic().into()
    }

    /// The same for every row, and not learned. It may be zero.
    pub fn fixed(std: f64) -> Self {
        Param::fixed(std).into()
    }

    /// Known for each training row. A new point takes that of the rows near it, unless
    /// [its own is given](crate::Posterior::predict_with_noise).
    pub fn per_row(stds: impl Into<Vec<f64>>) -> Self {
        Self { known: Some(stds.into()), ..Self::fixed(0.0) }
    }

    /// A smooth function of the input, whose logarithm the default fit learns with a second Gaussian process. Where
    /// the rows show no such change, it stays the same everywhere.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let x: Vec<f64> = (0..200).map(|i| f64::from(i) / 20.0).collect();
    /// let y: Vec<f64> = x.iter().map(|x| x.sin() + 0.05 * x * (1e4 * x * x).sin()).collect();
    /// let stds = Gp::default().with_noise(Noise::varying()).fit(&x, &y)?.noise_stds([1.0, 9.0])?;
    /// assert!(stds[1] > 4.0 * stds[0]);
    /// # Ok::<(), GpError>(())
    /// ```
    pub fn varying() -> Self {
        Self { may_vary: true, ..Self::learned() }
    }

    /// A typical standard deviation: the first target's, or the median of those that are known by row.
    /// [`Posterior::noise_stds`](crate::Posterior::noise_stds) gives it at each point.
    pub fn std(&self) -> f64 {
        let mut known = self.known.clone().unwrap_or_default();
        known.sort_by(f64::total_cmp);
        self.std.value().hypot(known.get(known.len() / 2).copied().unwrap_or(0.0))
    }

    /// The parameter of each correlated output, or else the only one.
    pub(crate) fn stds(&self) -> impl Iterator<Item = &Param> {
        [&self.std].into_iter().chain(&self.others)
    }

    pub(crate) fn stds_mut(&mut self) -> impl Iterator<Item = &mut Param> {
        [&mut self.std].into_iter().chain(&mut self.others)
    }

    /// Whether it is the same at every input.
    pub(crate) fn is_uniform(&self) -> bool {
        self.known.is_none() && !self.may_vary
    }

    /// Whether every row has some.
    pub(crate) fn is_positive(&self) -> bool {
        self.stds().all(|std| std.value() > 0.0)
            || self.known.as_ref().is_some_and(|stds| stds.iter().all(|std| std * std > 0.0))
    }
}

impl From<Param> for Noise {
    fn from(std: Param) -> Self {
        Self {
            std,
            known: None,
            others: Vec::new(),
            may_vary: false,
            pattern: None,
            takes_median: false,
        }
    }
}

impl From<f64> for Noise {
    /// Learned, from this start.
    fn from(std: f64) -> Self {
        Param::new(std).into()
    }
}

/// The factor exp(Σⱼ wⱼ k(x, zⱼ)) on the noise's variance. Far from the knots z, it is 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoisePattern {
    pub kernel: Matern52,
    /// Knot after knot.
    pub knots: Vec<f64>,
    pub weights: Vec<f64>,
}

impl NoisePattern {
    pub fn knots(&self) -> Result<MatRef<'_, f64>, KernelError> {
        let count = self.weights.len();
        let columns = self.knots.len() / count.max(1);
        KernelError::check_size("entries of the noise's knots", count * columns, self.knots.len())?;
        Ok(MatRef::from_row_major_slice(&self.knots, count, columns))
    }

    /// At each row of `x`.
    pub fn factors(&self, x: MatRef<'_, f64>) -> Result<Vec<f64>, KernelError> {
        let knots = Points::new(&self.kernel, self.knots()?)?;
        let weights = MatRef::from_column_major_slice(&self.weights, knots.len(), 1);
        let mut logs = Mat::zeros(x.nrows(), 1);
        knots.cross_product(&knots.others(&self.kernel, x)?, weights, logs.as_mut())?;
        let factor = |log: &f64| log.clamp(-MOST_LOG_FACTOR, MOST_LOG_FACTOR).exp();
        Ok(logs.col(0).iter().map(factor).collect())
    }

    /// What a saved model's checksum covers.
    pub fn numbers(&self) -> Vec<f64> {
        [&self.kernel.values()[..], &self.knots, &self.weights].concat()
    }
}
