use serde::{Deserialize, Serialize};

use crate::{KernelError, Param, Start, parameters};

/// A parameter that the columns either share, or have one each of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PerColumn {
    /// Until the data is seen, a single entry may stand for each column's own.
    pub params: Vec<Param>,
    pub shared: bool,
}
parameters!(PerColumn { ..params });

impl PerColumn {
    pub fn automatic(shared: bool) -> Self {
        Self { params: vec![Param::automatic()], shared }
    }

    pub fn each(params: impl IntoIterator<Item = impl Into<Param>>) -> Self {
        Self { params: params.into_iter().map(Into::into).collect(), shared: false }
    }

    /// Which parameter serves this column.
    pub fn index(&self, column: usize) -> usize {
        if self.params.len() == 1 { 0 } else { column }
    }

    pub fn value(&self, column: usize) -> f64 {
        self.params[self.index(column)].value()
    }

    /// Each parameter, with a length that puts a typical pair of rows about one apart. A constant
    /// column has none.
    pub fn with_typical_lengths(
        &mut self,
        data: &Start<'_>,
    ) -> impl Iterator<Item = (&mut Param, Option<f64>)> {
        let mut spreads = data.spreads();
        if self.shared {
            spreads = vec![spreads.into_iter().fold(0.0, f64::hypot)];
        }
        let varying = spreads.iter().filter(|spread| **spread > 0.0).count() as f64;
        self.params.iter_mut().zip(
            spreads.into_iter().map(move |spread| (spread > 0.0).then(|| spread * varying.sqrt())),
        )
    }

    /// Each column's value, which must be positive.
    pub fn values(&self, what: &'static str, columns: usize) -> Result<Vec<f64>, KernelError> {
        if self.params.len() != 1 {
            KernelError::check_size(what, columns, self.params.len())?;
        }
        let positive = |value: f64| {
            let problem = "must be positive";
            if value > 0.0 {
                Ok(value)
            } else {
                Err(KernelError::InvalidParameter { name: what.into(), value, problem })
            }
        };
        (0..columns).map(|column| positive(self.value(column))).collect()
    }

    /// Gives each column its own parameter, unless they share one.
    pub fn expand(&mut self, what: &'static str, columns: usize) -> Result<(), KernelError> {
        self.values(what, columns)?;
        if let ([only], false, 2..) = (&self.params[..], self.shared, columns) {
            self.params = vec![only.clone(); columns];
        }
        Ok(())
    }
}
