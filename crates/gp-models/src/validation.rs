//! Cross-validation.

use faer::{Mat, MatRef};
use gp_kernels::{Kernel, Parameters, Start};
use gp_linalg::rows::{partition, replicates, select_rows};
use rand::seq::SliceRandom;

use crate::copies::Copies;
use crate::data::{AsMatrix, Data, check_present, random_stream};
use crate::error::{GpError, require};
use crate::model::{Gp, Observed};
use crate::posterior::{Posterior, Scores};

/// How cross-validation holds rows out. Each variant has the number of folds.
///
/// Choose the one that is like the use you have in mind. Rows that are copies of each other always
/// stay together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Folds {
    /// Each fold is a random share of the rows. It tests interpolation.
    Random(usize),
    /// Each fold is a compact region of the standardised inputs. It tests how gaps are filled.
    Blocks(usize),
    /// The rows are cut into one more span of time than there are folds, and each span after the
    /// first is predicted from all the earlier ones. It tests forecasts.
    Time {
        /// How many spans are predicted.
        folds: usize,
        /// The input column that holds the time.
        column: usize,
    },
}

/// The rows to train on and the rows to test on, by their numbers from 0, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fold {
    /// To train on.
    pub train: Vec<usize>,
    /// To test on.
    pub test: Vec<usize>,
}

impl Folds {
    /// The folds of this data, for a loop of your own. Only random folds use the `seed`.
    pub fn split(
        self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        seed: u64,
    ) -> Result<Vec<Fold>, GpError> {
        // Among several targets, some may be missing.
        let y = if y.as_matrix().ncols() > 1 {
            check_present(y.as_matrix())?
        } else {
            y.as_matrix().to_owned()
        };
        let data = Data::new(x.as_matrix(), y.as_ref(), None)?;
        let rows = data.rows();
        let (counted, copies) = Copies::separate(data);
        let parts = self.parts(counted.x.as_ref(), seed)?;
        let mut part_of = vec![0; counted.rows()];
        for (part, members) in parts.iter().enumerate() {
            members.iter().for_each(|&row| part_of[row] = part);
        }
        let part_of =
            |row: usize| part_of[copies.as_ref().map_or(row, |copies| copies.sources[row])];
        let is_forward = matches!(self, Self::Time { .. });
        let fold = |held: usize| Fold {
            train: (0..rows)
                .filter(|&row| if is_forward { part_of(row) < held } else { part_of(row) != held })
                .collect(),
            test: (0..rows).filter(|&row| part_of(row) == held).collect(),
        };
        Ok((usize::from(is_forward)..parts.len()).map(fold).collect())
    }

    fn parts(self, x: MatRef<'_, f64>, seed: u64) -> Result<Vec<Vec<usize>>, GpError> {
        let check = |count: usize| {
            require(
                (2..=x.nrows()).contains(&count),
                "there must be from 2 folds to one for each distinct row",
            )
        };
        match self {
            Self::Random(count) => {
                check(count)?;
                let mut rows: Vec<Vec<usize>> = (0..x.nrows()).map(|row| vec![row]).collect();
                rows.shuffle(&mut random_stream(seed, 0));
                Ok(runs(&rows, count))
            }
            Self::Blocks(count) => {
                check(count)?;
                let spreads = Start::new(x, x.col(0), 1.0, 0).spreads();
                let standard = |i: usize, k: usize| {
                    if spreads[k] > 0.0 { (x[(i, k)] - x[(0, k)]) / spreads[k] } else { 0.0 }
                };
                Ok(partition(Mat::from_fn(x.nrows(), x.ncols(), standard).as_ref(), count))
            }
            Self::Time { folds, column } => {
                require(
                    column < x.ncols(),
                    "the folds' time column must be one of the inputs, counted from 0",
                )?;
                // Rows of one time stay together, so that no fold trains on its own present.
                let mut times = replicates(x.subcols(column, 1));
                times.sort_by(|a, b| x[(a[0], column)].total_cmp(&x[(b[0], column)]));
                require(
                    (1..times.len()).contains(&folds),
                    "there must be at least 1 fold, and more distinct times than folds",
                )?;
                Ok(runs(&times, folds + 1))
            }
        }
    }
}

/// The rows of `count` runs of groups, each of about as many groups.
fn runs(groups: &[Vec<usize>], count: usize) -> Vec<Vec<usize>> {
    let end = |run: usize| (run as f64 * groups.len() as f64 / count as f64).round() as usize;
    (0..count).map(|run| groups[end(run)..end(run + 1)].concat()).collect()
}

impl<K: Kernel + Clone, L: Observed + Clone> Gp<K, L> {
    /// Fits the model to each fold's training rows, and scores all the held-out rows together.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let x: Vec<f64> = (0..60).map(f64::from).collect();
    /// let y: Vec<f64> = x.iter().map(|x| (x / 5.0).sin() + 0.1 * (x * x).sin()).collect();
    /// let between = Gp::default().cross_validate(&x, &y, Folds::Random(5))?;
    /// let ahead = Gp::default().cross_validate(&x, &y, Folds::Time { folds: 3, column: 0 })?;
    /// assert!(between.rmse < ahead.rmse);
    /// # Ok::<(), GpError>(())
    /// ```
    pub fn cross_validate(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        folds: Folds,
    ) -> Result<Scores, GpError> {
        self.validated(x.as_matrix(), y.as_matrix(), folds, |model, x, y| model.fit(x, y))
    }

    /// The same, where `fit` is given the model for a fold, and that fold's training rows.
    pub(crate) fn validated(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        folds: Folds,
        fit: impl Fn(Self, Mat<f64>, Mat<f64>) -> Result<Posterior<K, L>, GpError>,
    ) -> Result<Scores, GpError> {
        // What an earlier fit learned would leak from the held-out rows.
        let mut whole = self.clone();
        whole.forget();
        self.0.observe(x, y)?;
        // A class that a fold's training rows lack is a class all the same.
        if let Some(likelihood) =
            whole.0.components.1.as_likelihood_mut().filter(|own| own.classes().is_some())
        {
            likelihood.start(&y.col(0).iter().copied().collect::<Vec<_>>());
        }
        let score = |Fold { train, test }| {
            let mut model = whole.clone();
            let known = |rows: &[usize]| {
                Some(whole.0.observation.noise.known.as_ref()?)
                    .map(|stds| rows.iter().map(|&row| stds[row]).collect::<Vec<_>>())
            };
            model.0.observation.noise.known = known(&train);
            let fit = fit(model, select_rows(x, &train), select_rows(y, &train))?;
            let prediction = match known(&test) {
                Some(stds) => fit.predict_with_noise(select_rows(x, &test), &stds),
                None => fit.predict(select_rows(x, &test)),
            };
            prediction?.scores(select_rows(y, &test))
        };
        let each = folds
            .split(x, y, self.0.seed)?
            .into_iter()
            .map(score)
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Scores::pooled(&each))
    }
}
