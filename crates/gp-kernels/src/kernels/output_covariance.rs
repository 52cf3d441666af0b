//! A covariance between outputs, as B = R Rᵀ.
//!
//! Output o's row of R has a 1 in a column of its own, and sinh(a) in some shared columns, for its loadings a. It
//! is then scaled to the length √vₒ. So vₒ is the output's variance, and with two outputs their correlation is tanh(a).

use faer::{Mat, Row};
use serde::{Deserialize, Serialize};

use crate::{KernelError, Param, Transform, parameters};

/// Up to this many outputs, a full covariance has no more parameters than one of the default rank.
const MOST_FULL_OUTPUTS: usize = 6;
const DEFAULT_RANK: usize = 3;

/// Past this loading, a correlation is 1 to eight digits.
const MOST_LOADING: f64 = 10.0;

/// Loadings of a low rank have no gradient at zero, so they start at about this size.
const STARTING_LOADING: f64 = 0.3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OutputCovariance {
    variance: Vec<Param>,
    /// Output after output.
    loading: Vec<Param>,
    /// How many columns of R are shared. With none given, R is triangular and B is any covariance.
    rank: Option<usize>,
}
parameters!(OutputCovariance as "outputs" { variance: Share, loading: Loading });

/// R, with its derivatives.
#[derive(Clone, Debug)]
pub(crate) struct Root {
    pub rows: Mat<f64>,
    /// For each parameter, the one row that it moves, and that row's derivative.
    pub slopes: Vec<(usize, Row<f64>)>,
}

impl OutputCovariance {
    pub fn new(outputs: usize, rank: Option<usize>) -> Self {
        let rank = rank.or((outputs > MOST_FULL_OUTPUTS).then_some(DEFAULT_RANK));
        let mut this = Self {
            variance: vec![Param::automatic(); outputs],
            loading: Vec::new(),
            rank: rank.filter(|rank| rank + 1 < outputs),
        };
        this.loading =
            vec![Param::automatic().with_transform(Transform::Identity); this.loadings()];
        this
    }

    /// How many shared columns an output loads on. They are the first.
    fn shared(&self, output: usize) -> usize {
        self.rank.unwrap_or(output)
    }

    fn loadings(&self) -> usize {
        (0..self.variance.len()).map(|output| self.shared(output)).fold(0, usize::saturating_add)
    }

    /// Starts from outputs that are about independent, with a variance of 1.
    pub fn start(&mut self, outputs: usize) -> Result<(), KernelError> {
        KernelError::check_size("outputs", self.variance.len().max(outputs), self.variance.len())?;
        self.variance.iter_mut().for_each(|variance| super::suggest_variance(variance, 1.0));
        for (index, loading) in self.loading.iter_mut().enumerate() {
            // Waves of different frequencies along the outputs make the columns differ.
            let wave = |rank: usize| ((index / rank * (index % rank)) as f64).cos();
            let value = STARTING_LOADING * self.rank.map_or(0.0, wave);
            loading.suggest(value, -MOST_LOADING, MOST_LOADING);
        }
        Ok(())
    }

    pub fn root(&self) -> Result<Root, KernelError> {
        KernelError::check_size("loadings of the outputs", self.loadings(), self.loading.len())?;
        let outputs = self.variance.len();
        let first_own = self.rank.unwrap_or(0);
        let mut rows = Mat::zeros(outputs, first_own + outputs);
        let mut of_variances = Vec::new();
        let mut of_loadings = Vec::new();
        let mut loadings = self.loading.iter().map(Param::value);
        for (output, variance) in self.variance.iter().enumerate() {
            let own: Vec<f64> = loadings.by_ref().take(self.shared(output)).collect();
            let mut direction = Row::zeros(rows.ncols());
            direction[first_own + output] = 1.0;
            own.iter().enumerate().for_each(|(k, loading)| direction[k] = loading.sinh());
            let length = direction.norm_l2();
            direction /= length;

            let variance = KernelError::check_sign("an output's variance", variance.value())?;
            let std = variance.max(f64::MIN_POSITIVE).sqrt();
            rows.row_mut(output).copy_from(std * &direction);
            of_variances.push((output, 0.5 / std * &direction));
            for (k, loading) in own.iter().enumerate() {
                let mut turn = -direction[k] * &direction;
                turn[k] += 1.0;
                of_loadings.push((output, std * loading.cosh() / length * turn));
            }
        }
        Ok(Root { rows, slopes: [of_variances, of_loadings].concat() })
    }
}

impl Root {
    /// The gradient by R, from that by entry `f` of point `i`'s row, for points of these outputs.
    pub fn gather(&self, outputs: &[usize], by_entry: impl Fn(usize, usize) -> f64) -> Mat<f64> {
        let mut by_rows = Mat::zeros(self.rows.nrows(), self.rows.ncols());
        for f in 0..by_rows.ncols() {
            outputs
                .iter()
                .enumerate()
                .for_each(|(i, &output)| by_rows[(output, f)] += by_entry(i, f));
        }
        by_rows
    }

    /// The gradient by each parameter, from that by R.
    pub fn pull_back(&self, by_rows: &Mat<f64>) -> impl Iterator<Item = f64> {
        self.slopes.iter().map(|(output, slope)| {
            slope.iter().zip(by_rows.row(*output).iter()).map(|(slope, by)| slope * by).sum()
        })
    }
}
