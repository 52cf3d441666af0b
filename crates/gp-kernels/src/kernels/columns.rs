use std::fmt;

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::text::operand;
use crate::{Encoding, Kernel, KernelError, Leaves, Start, kernel_operators, parameters};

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

    fn pick(&self, x: MatRef<'_, f64>, picked: &mut Mat<f64>) -> Result<(), KernelError> {
        picked.resize_with(x.nrows(), self.columns.len(), |_, _| 0.0);
        for (mut into, &column) in picked.col_iter_mut().zip(&self.columns) {
            if column >= x.ncols() {
                return Err(KernelError::ColumnOutOfRange { column, columns: x.ncols() });
            }
            into.copy_from(x.col(column));
        }
        Ok(())
    }
}

/// The picked columns, and the gradient by them.
struct Picked(Mat<f64>, Mat<f64>);

impl Default for Picked {
    fn default() -> Self {
        Self(Mat::new(), Mat::new())
    }
}

impl<K: Kernel> Kernel for Columns<K> {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        encoding.identify(&self.columns);
        let (Picked(picked, _), inner) = encoding.wrapper();
        self.pick(x, picked)?;
        self.kernel.encode(picked.as_ref(), inner)
    }

    fn decode(
        &self,
        _: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        let (Picked(picked, by_picked), inner) = encoding.wrapper();
        let Some(mut inputs) = inputs else {
            return self.kernel.decode(picked.as_ref(), inner, leaves, gradient, None);
        };
        by_picked.resize_with(picked.nrows(), picked.ncols(), |_, _| 0.0);
        by_picked.fill(0.0);
        self.kernel.decode(picked.as_ref(), inner, leaves, gradient, Some(by_picked.as_mut()));
        for (by_column, &column) in by_picked.col_iter().zip(&self.columns) {
            let mut sum = inputs.as_mut().col_mut(column);
            sum += by_column;
        }
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        let mut picked = Mat::new();
        self.pick(data.x, &mut picked)?;
        self.kernel.start(data.on(picked.as_ref()))
    }
}

impl<K: Kernel> fmt::Display for Columns<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", operand(&self.kernel, &['+', '*']), self.columns)
    }
}
