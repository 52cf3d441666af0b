use faer::{Col, ColRef, Mat, MatRef};
use gp_kernels::KernelError;
use gp_linalg::rows::{push_rows, select_rows};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use crate::error::GpError;

/// Data that can be viewed, without a copy, as a matrix with a row for each point.
///
/// A slice of numbers is one column, and a slice of arrays is a row for each array. Any other
/// layout goes in as a [`MatRef`].
pub trait AsMatrix {
    /// The view.
    fn as_matrix(&self) -> MatRef<'_, f64>;
}

macro_rules! views {
    ($([$($generics:tt)*] $type:ty: |$data:ident| $view:expr;)*) => {$(
        impl<$($generics)*> AsMatrix for $type {
            fn as_matrix(&self) -> MatRef<'_, f64> {
                let $data = self;
                $view
            }
        }
    )*};
}

views! {
    [T: AsMatrix + ?Sized] &T: |data| T::as_matrix(data);
    [] Mat<f64>: |data| data.as_ref();
    [] MatRef<'_, f64>: |data| *data;
    [] Col<f64>: |data| data.as_mat();
    [] ColRef<'_, f64>: |data| data.as_mat();
    [] [f64]: |data| MatRef::from_column_major_slice(data, data.len(), 1);
    [] Vec<f64>: |data| data[..].as_matrix();
    [const N: usize] [f64; N]: |data| data[..].as_matrix();
    [const D: usize] [[f64; D]]: |data| MatRef::from_row_major_slice(data.as_flattened(), data.len(), D);
    [const D: usize] Vec<[f64; D]>: |data| data[..].as_matrix();
    [const N: usize, const D: usize] [[f64; D]; N]: |data| data[..].as_matrix();
}

/// Checks that the targets which are not missing are finite, and returns them with zeros for the rest.
pub(crate) fn check_present(y: MatRef<'_, f64>) -> Result<Mat<f64>, KernelError> {
    let filled = y.map(|value| if value.is_nan() { 0.0 } else { *value });
    KernelError::check_finite("y", filled.as_ref()).map(|()| filled)
}

/// The rows in which a target is not missing.
pub(crate) fn present_rows(target: ColRef<'_, f64>) -> Vec<usize> {
    (0..target.nrows()).filter(|&row| !target[row].is_nan()).collect()
}

/// Training data that has been checked.
#[derive(Clone, Debug)]
pub(crate) struct Data {
    pub x: Mat<f64>,
    pub y: Mat<f64>,
    /// The noise variance that is known for each row; zeros if none is.
    pub known_noise: Vec<f64>,
    /// Under a likelihood, rough values of each latent function; otherwise no columns.
    pub guesses: Mat<f64>,
}

impl Data {
    /// Checks that both have entries, which are finite, and as many rows.
    pub fn check(x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<(), GpError> {
        for (what, matrix) in [("x", x), ("y", y)] {
            if matrix.nrows() == 0 || matrix.ncols() == 0 {
                return Err(GpError::Empty { what, rows: matrix.nrows(), columns: matrix.ncols() });
            }
            KernelError::check_finite(what, matrix)?;
        }
        Ok(KernelError::check_size("rows of y, to match x", x.nrows(), y.nrows())?)
    }

    pub fn new(
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        known_stds: Option<&[f64]>,
    ) -> Result<Self, GpError> {
        Self::check(x, y)?;
        let known_noise = known_stds
            .map_or_else(|| Ok(vec![0.0; x.nrows()]), |stds| noise_variances(stds, x.nrows()))?;
        Ok(Self {
            x: x.to_owned(),
            y: y.to_owned(),
            known_noise,
            guesses: Mat::zeros(x.nrows(), 0),
        })
    }

    /// No rows, for a posterior that holds none.
    pub fn none(columns: usize) -> Self {
        Self {
            x: Mat::zeros(0, columns),
            y: Mat::zeros(0, 1),
            known_noise: Vec::new(),
            guesses: Mat::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.x.nrows()
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            x: select_rows(self.x.as_ref(), rows),
            y: select_rows(self.y.as_ref(), rows),
            known_noise: rows.iter().map(|&row| self.known_noise[row]).collect(),
            guesses: select_rows(self.guesses.as_ref(), rows),
        }
    }

    pub fn sample(&self, count: usize, seed: u64) -> Self {
        self.select(&sample_rows(self.rows(), count, seed))
    }

    /// Whether there are several rows, and all have the same targets.
    pub fn is_constant(&self) -> bool {
        self.rows() > 1 && self.y.row_iter().all(|row| row == self.y.row(0))
    }

    /// Checks that `more` has the same columns.
    pub fn check_like(&self, more: &Self) -> Result<(), KernelError> {
        check_columns(self.x.ncols(), more.x.as_ref())?;
        KernelError::check_size(
            "columns of y, to match the training data",
            self.y.ncols(),
            more.y.ncols(),
        )
    }

    /// Adds rows that are [like](Self::check_like) its own, and drops its guesses.
    pub fn extend(&mut self, more: &Self) {
        push_rows(&mut self.x, more.x.as_ref());
        push_rows(&mut self.y, more.y.as_ref());
        self.known_noise.extend(&more.known_noise);
        self.guesses = Mat::zeros(self.rows(), 0);
    }

    /// The reverse of that, for data that had no guesses.
    pub fn truncate(&mut self, rows: usize) {
        for matrix in [&mut self.x, &mut self.y, &mut self.guesses] {
            matrix.truncate(rows, matrix.ncols());
        }
        self.known_noise.truncate(rows);
    }
}

pub(crate) fn check_columns(expected: usize, x: MatRef<'_, f64>) -> Result<(), KernelError> {
    KernelError::check_size("columns of x, to match the training data", expected, x.ncols())
}

/// One of the independent random streams that a seed stands for.
pub(crate) fn random_stream(seed: u64, stream: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed ^ stream.rotate_left(32))
}

/// At most `count` of this many rows, drawn without replacement and kept in order.
pub(crate) fn sample_rows(rows: usize, count: usize, seed: u64) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..rows).collect();
    let (drawn, _) = rows.partial_shuffle(&mut random_stream(seed, 0), count);
    drawn.sort_unstable();
    drawn.to_vec()
}

/// The squares of standard deviations that the user gave, one for each row.
pub(crate) fn noise_variances(stds: &[f64], rows: usize) -> Result<Vec<f64>, GpError> {
    KernelError::check_size("rows of the known noise", rows, stds.len())?;
    let square = |(row, &value): (usize, &f64)| {
        if value >= 0.0 && (value * value).is_finite() {
            return Ok(value * value);
        }
        let name = format!("known noise of row {row}");
        let problem = "must be finite and not negative";
        Err(KernelError::InvalidParameter { name, value, problem }.into())
    };
    stds.iter().enumerate().map(square).collect()
}
