use serde::{Deserialize, Serialize};

use super::number;
use crate::state_space::Number;
use crate::{KernelError, Param, parameters};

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

    /// The parameter that serves this column, where these come after `earlier` others of the kernel.
    pub fn number(&self, column: usize, earlier: usize) -> Result<Number, KernelError> {
        let index = self.index(column);
        let missing = KernelError::Shape {
            what: "values by column",
            expected: index + 1,
            found: self.params.len(),
        };
        Ok(number(self.params.get(index).ok_or(missing)?, earlier + index))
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
