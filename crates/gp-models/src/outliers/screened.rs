//! A table without its gross outliers.

use faer::{Mat, MatRef};
use gp_linalg::rows::select_rows;

use super::gross::gross;
use super::other_rows;
use crate::data::{Data, check_present, present_rows};
use crate::error::GpError;

#[derive(Default)]
pub(crate) struct Screened {
    /// The rows that hold an outlier, in order.
    pub outliers: Vec<usize>,
    /// The inputs and the targets without them, if there are any.
    rest: Option<[Mat<f64>; 2]>,
    drops_rows: bool,
}

impl Screened {
    /// Where targets `may_be_missing`, an outlier becomes a missing one, and the rest of its row stays. Otherwise
    /// there is one target, and the row is dropped.
    pub fn new(
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        may_be_missing: bool,
    ) -> Result<Self, GpError> {
        let filled = may_be_missing.then(|| check_present(y)).transpose()?;
        Data::check(x, filled.as_ref().map_or(y, Mat::as_ref))?;
        let mut outliers = Vec::new();
        let mut blanked = y.to_owned();
        for mut target in blanked.col_iter_mut() {
            let present = present_rows(target.as_ref());
            let values: Vec<f64> = present.iter().map(|&row| target[row]).collect();
            if values.is_empty() {
                continue;
            }
            for place in gross(select_rows(x, &present).as_ref(), &values)? {
                target[present[place]] = f64::NAN;
                outliers.push(present[place]);
            }
        }
        outliers.sort_unstable();
        outliers.dedup();
        let rest = (!outliers.is_empty()).then(|| match may_be_missing {
            true => [x.to_owned(), blanked],
            false => [x, y].map(|all| select_rows(all, &other_rows(all.nrows(), &outliers))),
        });
        Ok(Self { outliers, rest, drops_rows: !may_be_missing })
    }

    pub fn rest(&self) -> Option<[MatRef<'_, f64>; 2]> {
        self.rest.as_ref().map(|rest| rest.each_ref().map(Mat::as_ref))
    }

    /// An error about the rest, with its row numbered as in the whole table.
    pub fn in_given_rows(&self, mut error: GpError) -> GpError {
        if self.drops_rows
            && let GpError::InvalidTarget { row, .. } = &mut error
        {
            self.outliers.iter().for_each(|&earlier| *row += usize::from(earlier <= *row));
        }
        error
    }
}
