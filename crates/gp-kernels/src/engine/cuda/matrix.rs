use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, DriverError};
use faer::{ColRef, MatMut};

use super::CELL;

/// A matrix on the device, column after column. Each is padded with zeros to whole cells.
#[derive(Debug)]
pub(super) struct Matrix {
    pub entries: CudaSlice<f64>,
    stride: usize,
}

impl Matrix {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self, DriverError> {
        Ok(Self { entries: stream.alloc_zeros(1)?, stride: 0 })
    }

    /// Makes it zeros of this shape, in the memory that it has if that is enough.
    pub fn reset(&mut self, rows: usize, columns: usize) -> Result<(), DriverError> {
        let stream = self.entries.stream().clone();
        self.stride = rows.next_multiple_of(CELL);
        let len = self.stride * columns;
        if len <= self.entries.len() {
            return stream.memset_zeros(&mut self.entries.slice_mut(..len));
        }
        // The old memory goes first, so that the two are never held together.
        self.entries = stream.alloc_zeros(1)?;
        self.entries = stream.alloc_zeros(len)?;
        Ok(())
    }

    /// Overwrites the leading columns.
    pub fn write<'a>(
        &mut self,
        columns: impl Iterator<Item = ColRef<'a, f64>>,
    ) -> Result<(), DriverError> {
        let stream = self.entries.stream().clone();
        for (j, column) in columns.enumerate() {
            let mut target =
                self.entries.slice_mut(j * self.stride..j * self.stride + column.nrows());
            match column.try_as_col_major() {
                Some(column) => stream.memcpy_htod(column.as_slice(), &mut target)?,
                None => {
                    stream.memcpy_htod(&column.iter().copied().collect::<Vec<_>>(), &mut target)?
                }
            }
        }
        Ok(())
    }

    /// Copies its leading rows and columns to `out`.
    pub fn read(&self, out: MatMut<'_, f64>) -> Result<(), DriverError> {
        let stream = self.entries.stream();
        for (j, mut column) in out.col_iter_mut().enumerate() {
            let source = self.entries.slice(j * self.stride..j * self.stride + column.nrows());
            match column.as_mut().try_as_col_major_mut() {
                Some(column) => stream.memcpy_dtoh(&source, column.as_slice_mut())?,
                None => column.copy_from(ColRef::from_slice(&stream.clone_dtoh(&source)?)),
            }
        }
        stream.synchronize()
    }
}
