//! The forward and backward passes over a batch, which is cut into blocks of rows.

use faer::{Mat, MatMut, MatRef};
use rayon::prelude::*;

use crate::block::Block;
use crate::error::check_size;
use crate::{Mlp, NnError};

/// Few enough rows for a block to stay in cache through every layer.
const BLOCK_ROWS: usize = 128;
const MOST_GROUPS: usize = 32;

/// What a forward pass leaves for the backward one. Reusing it reuses its buffers.
#[derive(Clone, Debug)]
pub struct Tape {
    widths: Vec<usize>,
    blocks: Vec<Block>,
    outputs: Mat<f64>,
    /// The gradient of each group of blocks but the first.
    gradients: Vec<Vec<f64>>,
}

impl Default for Tape {
    fn default() -> Self {
        Self { widths: Vec::new(), blocks: Vec::new(), outputs: Mat::new(), gradients: Vec::new() }
    }
}

fn block_of(matrix: MatRef<'_, f64>, block: usize) -> MatRef<'_, f64> {
    matrix.subrows(block * BLOCK_ROWS, BLOCK_ROWS.min(matrix.nrows() - block * BLOCK_ROWS))
}

impl Mlp {
    /// The outputs for each row of `x`.
    pub fn predict(&self, x: MatRef<'_, f64>) -> Result<Mat<f64>, NnError> {
        let mut tape = Tape::default();
        self.forward(x, &mut tape)?;
        let bad_row =
            tape.outputs.row_iter().position(|row| row.iter().any(|output| !output.is_finite()));
        bad_row.map_or(Ok(tape.outputs), |row| Err(NnError::NotFinite { row }))
    }

    /// The outputs for each row of `x`, recorded on `tape` for [`Self::backward`]. Unlike
    /// [`Self::predict`], the two passes check only shapes, and leave the values to the training loop.
    pub fn forward<'t>(
        &self,
        x: MatRef<'_, f64>,
        tape: &'t mut Tape,
    ) -> Result<MatRef<'t, f64>, NnError> {
        check_size("network inputs", self.widths()[0], x.ncols())?;
        self.widths().clone_into(&mut tape.widths);
        tape.blocks.resize_with(x.nrows().div_ceil(BLOCK_ROWS), Block::default);
        let blocks = tape.blocks.par_iter_mut().enumerate().with_min_len(self.group_len(x.nrows()));
        blocks.for_each(|(b, block)| block.forward(self, block_of(x, b)));

        tape.outputs.resize_with(x.nrows(), self.widths()[self.widths().len() - 1], |_, _| 0.0);
        for (b, outputs) in tape.blocks.iter().map(Block::outputs).enumerate() {
            tape.outputs.subrows_mut(b * BLOCK_ROWS, outputs.nrows()).copy_from(outputs);
        }
        Ok(tape.outputs.as_ref())
    }

    /// Given a loss's gradient by the outputs of the last forward pass over `x`, adds its gradient
    /// by the parameters to `gradient`, and by `x` to `inputs`.
    pub fn backward(
        &self,
        x: MatRef<'_, f64>,
        tape: &mut Tape,
        by_outputs: MatRef<'_, f64>,
        gradient: &mut [f64],
        mut inputs: Option<MatMut<'_, f64>>,
    ) -> Result<(), NnError> {
        check_size("gradient entries", self.parameters().len(), gradient.len())?;
        check_size("layers on the tape", self.widths().len(), tape.widths.len())?;
        for (&own, &taped) in self.widths().iter().zip(&tape.widths) {
            check_size("columns of a layer on the tape", own, taped)?;
        }
        let by_x = inputs.as_ref().map_or(x, |inputs| inputs.as_ref());
        for (matrix, width) in
            [(x, tape.widths[0]), (by_x, tape.widths[0]), (by_outputs, tape.outputs.ncols())]
        {
            check_size("rows of the batch", tape.outputs.nrows(), matrix.nrows())?;
            check_size("columns of the batch", width, matrix.ncols())?;
        }

        let len = self.group_len(x.nrows());
        tape.gradients.resize(tape.blocks.len().div_ceil(len).saturating_sub(1), Vec::new());
        for own in &mut tape.gradients {
            own.clear();
            own.resize(gradient.len(), 0.0);
        }
        let sums =
            std::iter::once(&mut *gradient).chain(tape.gradients.iter_mut().map(Vec::as_mut_slice));
        let groups: Vec<_> = tape.blocks.chunks_mut(len).zip(sums).collect();
        groups.into_par_iter().enumerate().for_each(|(group, (blocks, sum))| {
            for (b, block) in (group * len..).zip(blocks) {
                block.backward(self, block_of(x, b), block_of(by_outputs, b), sum);
            }
        });
        for own in &tape.gradients {
            gradient.iter_mut().zip(own).for_each(|(sum, part)| *sum += part);
        }
        if let Some(inputs) = &mut inputs {
            for (b, block) in tape.blocks.iter().enumerate() {
                let rows = block.outputs().nrows();
                block.add_by_inputs(self, inputs.as_mut().subrows_mut(b * BLOCK_ROWS, rows));
            }
        }
        Ok(())
    }

    /// How many blocks one thread takes together: enough to be worth waking it, and to keep the
    /// groups' gradients small. The number of threads has no part in it, nor so in the result.
    fn group_len(&self, rows: usize) -> usize {
        let blocks = rows.div_ceil(BLOCK_ROWS);
        let parameters = self.parameters().len();
        let most_groups = ((1 << 25) / parameters).clamp(2, MOST_GROUPS);
        blocks
            .div_ceil(most_groups)
            .max(2_000_000usize.div_ceil(parameters.saturating_mul(BLOCK_ROWS)))
    }
}
