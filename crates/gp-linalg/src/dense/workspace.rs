use std::ops::RangeInclusive;
use std::sync::Mutex;

use dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::reborrow::IntoConst;
use faer::{Mat, MatMut, MatRef};

use super::factor::{invert_factor, square_inverse, squared_lengths};
use super::objective::{check_derivative, factor_and_solve};
use super::{leave_one_out_in_place, leave_one_out_scratch, log_density_scratch};
use crate::LinalgError;
use crate::error::check_size;
use crate::vector::{add_terms, dot};

/// The log-density of [`log_density_in_place`](super::log_density_in_place), in stages, on storage
/// that is kept from one matrix to the next.
///
/// The value, the diagonal of K⁻¹ and the derivative each take n³/6 multiply-adds more than the
/// stage before, so a caller pays only for what it needs. The stages must be taken in that order,
/// though the diagonal may be left out. The storage of one dropped workspace, of up to 128 MB, is kept for the next.
///
/// ```
/// use gp_linalg::{dense::Workspace, faer::mat};
///
/// let mut workspace = Workspace::default();
/// workspace.matrix(1).fill(4.0);
/// let mut y = mat![[2.0]];
/// workspace.log_density(y.as_mut())?;
/// assert_eq!(workspace.inverse_diagonal(), [0.25]);
/// assert_eq!(workspace.derivative(y.as_ref())?[(0, 0)], 0.0);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Default)]
pub struct Workspace {
    entries: Vec<f64>,
    size: usize,
    holds: Stage,
    scratch: Option<MemBuffer>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Stage {
    #[default]
    Matrix,
    Factor,
    InverseFactor,
    Derivative,
}

/// The numbers in a cache line.
const LINE: usize = 8;

/// The storage of the last workspace to be dropped. Touching fresh pages can cost as much as the factorisation, so a
/// caller that makes one workspace after another gets the old pages back.
static SPARE: Mutex<Option<Vec<f64>>> = Mutex::new(None);

/// The numbers that a spare may hold, from 256 kB to 128 MB. An allocator keeps less than that by itself, and with
/// more, the arithmetic outweighs the pages.
const SPARE_SIZES: RangeInclusive<usize> = 1 << 15..=1 << 24;

/// A spare is not taken for a matrix that it outweighs by more than this factor.
const SPARE_EXCESS: usize = 2;

impl Drop for Workspace {
    fn drop(&mut self) {
        if SPARE_SIZES.contains(&self.entries.len())
            && let Ok(mut spare) = SPARE.try_lock()
        {
            *spare = Some(std::mem::take(&mut self.entries));
        }
    }
}

impl Workspace {
    /// Starts on a new matrix K of this size, whose lower triangle the caller then writes. Until then,
    /// its entries are unspecified.
    pub fn matrix(&mut self, size: usize) -> MatMut<'_, f64> {
        let len = size * stride(size) + LINE - 1;
        if self.entries.len() < len {
            let suits = |spare: &mut Vec<f64>| (len..=SPARE_EXCESS * len).contains(&spare.len());
            let spare = SPARE.try_lock().ok().and_then(|mut spare| spare.take_if(suits));
            // Fresh zeros cost nothing until they are touched, and a factorisation touches half.
            self.entries = spare.unwrap_or_else(|| vec![0.0; len]);
        }
        self.size = size;
        self.holds = Stage::Matrix;
        view(&mut self.entries, size)
    }

    /// Returns Σ ln N(yₖ; 0, K), and replaces `y` by α = K⁻¹y.
    pub fn log_density(&mut self, y: MatMut<'_, f64>) -> Result<f64, LinalgError> {
        let stack = reserve(&mut self.scratch, log_density_scratch(self.size));
        let value = factor_and_solve(view(&mut self.entries, self.size), y, stack)?;
        self.holds = Stage::Factor;
        Ok(value)
    }

    /// In place of [`Self::log_density`]: the density of [`leave_one_out_in_place`], which leaves
    /// its derivative at once.
    pub fn leave_one_out(&mut self, y: MatMut<'_, f64>) -> Result<f64, LinalgError> {
        let stack = reserve(&mut self.scratch, leave_one_out_scratch(self.size));
        let value = leave_one_out_in_place(view(&mut self.entries, self.size), y, stack)?;
        self.holds = Stage::Derivative;
        Ok(value)
    }

    /// Inverts the factor, if that is the next stage. The later stages do so themselves; this is
    /// for a caller that wants to stop between them.
    pub fn invert_factor(&mut self) {
        if self.holds == Stage::Factor {
            invert_factor(view(&mut self.entries, self.size));
            self.holds = Stage::InverseFactor;
        }
    }

    /// The diagonal of K⁻¹.
    ///
    /// # Panics
    /// Unless it comes after [`Self::log_density`] and before [`Self::derivative`].
    pub fn inverse_diagonal(&mut self) -> Vec<f64> {
        self.invert_factor();
        assert_eq!(self.holds, Stage::InverseFactor, "the stages are out of order");
        squared_lengths(view(&mut self.entries, self.size).as_ref())
    }

    /// K⁻¹v, from the inverse of the factor.
    ///
    /// # Panics
    /// As [`Self::inverse_diagonal`] does, or if `v` has another number of rows.
    pub fn solve(&mut self, v: MatRef<'_, f64>) -> Mat<f64> {
        self.invert_factor();
        assert_eq!((self.holds, self.size), (Stage::InverseFactor, v.nrows()));
        let inverse = view(&mut self.entries, self.size).into_const();
        let below = |j: usize| &super::solve::column(inverse, j)[j..];
        let mut solution = Mat::zeros(v.nrows(), v.ncols());
        for (c, v) in v.col_iter().enumerate() {
            let column = solution.col_as_slice_mut(c);
            v.iter()
                .enumerate()
                .for_each(|(j, &entry)| add_terms(&mut column[j..], [(entry, below(j))]));
            (0..column.len()).for_each(|j| column[j] = dot(below(j), &column[j..]));
        }
        solution
    }

    /// The lower triangle of the derivative by K, given the α that the density left.
    ///
    /// # Panics
    /// If no density has been computed for this matrix.
    pub fn derivative(&mut self, alpha: MatRef<'_, f64>) -> Result<MatRef<'_, f64>, LinalgError> {
        check_size("rows of the solution", self.size, alpha.nrows())?;
        self.invert_factor();
        assert_ne!(self.holds, Stage::Matrix, "the stages are out of order");
        let mut matrix = view(&mut self.entries, self.size);
        if std::mem::replace(&mut self.holds, Stage::Derivative) == Stage::InverseFactor {
            square_inverse(matrix.as_mut(), -0.5 * alpha.ncols() as f64, Some(alpha));
        }
        let derivative = matrix.into_const();
        check_derivative(derivative).map(|()| derivative)
    }
}

/// Columns are an odd number of cache lines apart, so that a row's entries do not all fall in one
/// cache set.
fn stride(size: usize) -> usize {
    LINE * (size.div_ceil(LINE) | 1)
}

fn view(entries: &mut [f64], size: usize) -> MatMut<'_, f64> {
    let start = entries.as_ptr().align_offset(8 * LINE).min(LINE - 1).min(entries.len());
    MatMut::from_column_major_slice_with_stride_mut(&mut entries[start..], size, size, stride(size))
}

fn reserve(scratch: &mut Option<MemBuffer>, needed: StackReq) -> &mut MemStack {
    scratch.take_if(|buffer| !MemStack::new(buffer).can_hold(needed));
    MemStack::new(scratch.get_or_insert_with(|| MemBuffer::new(needed)))
}
