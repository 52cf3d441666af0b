use std::fmt;

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::mapped::Mapped;
use super::text::operand;
use crate::{
    Encoding, Kernel, KernelError, Leaves, Start, StateSpace, kernel_operators, parameters,
};

/// A kernel that sees only some columns of the inputs. Made by [`Kernel::on`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Columns<K> {
    kernel: K,
    columns: Vec<usize>,
}
parameters!([K: Kernel] Columns<K> { ..kernel });
kernel_operators!([K: Kernel] Columns<K>);

impl<K> Columns<K> {
    pub(crate) fn new(kernel: K, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { kernel, columns: columns.into_iter().collect() }
    }

    /// The kernel that sees those columns.
    pub fn kernel(&self) -> &K {
        &self.kernel
    }

    /// The same kernel, to be changed.
    pub fn kernel_mut(&mut self) -> &mut K {
        &mut self.kernel
    }

    fn pick(&self, x: MatRef<'_, f64>) -> Result<Mat<f64>, KernelError> {
        let mut picked = Mat::zeros(x.nrows(), self.columns.len());
        for (mut into, &column) in picked.col_iter_mut().zip(&self.columns) {
            if column >= x.ncols() {
                return Err(KernelError::ColumnOutOfRange { column, columns: x.ncols() });
            }
            into.copy_from(x.col(column));
        }
        Ok(picked)
    }
}

impl<K: Kernel> Kernel for Columns<K> {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        encoding.identify(&self.columns);
        Mapped::encode(&self.kernel, self.pick(x)?, encoding)
    }

    fn decode(
        &self,
        _: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        let picked = Mapped::decode(&self.kernel, encoding, leaves, gradient, inputs.is_some());
        let Some(mut inputs) = inputs else { return };
        for (by_column, &column) in picked.by_inputs.col_iter().zip(&self.columns) {
            let mut sum = inputs.as_mut().col_mut(column);
            sum += by_column;
        }
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        let picked = self.pick(data.x)?;
        self.kernel.start(data.on(picked.as_ref()))
    }

    fn state_space(&self, origin: &[f64]) -> Result<StateSpace, KernelError> {
        let picked = self.pick(MatRef::from_row_major_slice(origin, 1, origin.len()))?;
        KernelError::check_size(
            "columns to act on, at least",
            picked.ncols().max(1),
            picked.ncols(),
        )?;
        let picked: Vec<f64> = picked.row(0).iter().copied().collect();
        Ok(self.kernel.state_space(&picked)?.on(&self.columns))
    }

    fn longitudes(&self) -> Vec<usize> {
        self.kernel.longitudes().into_iter().filter_map(|k| self.columns.get(k).copied()).collect()
    }
}

impl<K: Kernel> fmt::Display for Columns<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", operand(&self.kernel, &['+', '*']), self.columns)
    }
}
