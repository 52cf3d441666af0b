//! The forward and backward passes over a batch.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, unzip, zip};

use crate::error::check_size;
use crate::{Mlp, NnError};

/// What a forward pass leaves for the backward one. Reusing it reuses its buffers.
#[derive(Clone, Debug, Default)]
pub struct Tape {
    layers: Vec<Layer>,
}

/// Each matrix has a row for each point, and a column for each of the layer's outputs.
#[derive(Clone, Debug)]
struct Layer {
    outputs: Mat<f64>,
    slopes: Mat<f64>,
    /// The gradient by the outputs, and then by the values before the activation.
    deltas: Mat<f64>,
}

/// A matrix product, halved among the pool's threads where that pays. faer's own threads spin,
/// which would waste a pool that is already busy with other batches.
fn product(out: MatMut<'_, f64>, accum: Accum, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    fn split(
        out: MatMut<'_, f64>,
        accum: Accum,
        left: MatRef<'_, f64>,
        right: MatRef<'_, f64>,
        threads: usize,
    ) {
        let (middle, rest) = (out.ncols() / 2, threads.div_ceil(2));
        if threads < 2 || middle < 8 || out.nrows() * out.ncols() * left.ncols() < 4_000_000 {
            return matmul(out, accum, left, right, 1.0, Par::Seq);
        }
        let ((first, second), (first_right, second_right)) =
            (out.split_at_col_mut(middle), right.split_at_col(middle));
        rayon::join(
            || split(first, accum, left, first_right, rest),
            || split(second, accum, left, second_right, rest),
        );
    }
    let threads = rayon::current_num_threads();
    if out.ncols() < 16 && out.nrows() * out.ncols() * left.ncols() >= 4_000_000 {
        split(out.transpose_mut(), accum, right.transpose(), left.transpose(), threads);
    } else {
        split(out, accum, left, right, threads);
    }
}

impl Mlp {
    /// The outputs for each row of `x`.
    pub fn predict(&self, x: MatRef<'_, f64>) -> Result<Mat<f64>, NnError> {
        Ok(self.forward(x, &mut Tape::default())?.to_owned())
    }

    /// The outputs for each row of `x`, recorded on `tape` for [`Self::backward`].
    pub fn forward<'t>(
        &self,
        x: MatRef<'_, f64>,
        tape: &'t mut Tape,
    ) -> Result<MatRef<'t, f64>, NnError> {
        check_size("network inputs", self.widths()[0], x.ncols())?;
        let ranges = self.layers();
        tape.layers.resize_with(ranges.len(), || Layer {
            outputs: Mat::new(),
            slopes: Mat::new(),
            deltas: Mat::new(),
        });
        for (l, (weights, biases)) in ranges.iter().cloned().enumerate() {
            let (earlier, rest) = tape.layers.split_at_mut(l);
            let (inputs, layer) =
                (earlier.last().map_or(x, |layer| layer.outputs.as_ref()), &mut rest[0]);
            let weights = MatRef::from_row_major_slice(
                &self.parameters()[weights],
                inputs.ncols(),
                biases.len(),
            );
            layer.outputs.resize_with(x.nrows(), biases.len(), |_, _| 0.0);
            layer.slopes.resize_with(x.nrows(), biases.len(), |_, _| 1.0);
            product(layer.outputs.as_mut(), Accum::Replace, inputs, weights);
            for (j, &bias) in self.parameters()[biases].iter().enumerate() {
                let (outputs, slopes) =
                    (layer.outputs.col_as_slice_mut(j), layer.slopes.col_as_slice_mut(j));
                if l + 1 < ranges.len() {
                    self.activation.apply(outputs, bias, slopes);
                } else {
                    outputs.iter_mut().for_each(|output| *output += bias);
                }
            }
            if self.is_residual(l) {
                layer.outputs += inputs;
            }
        }
        Ok(tape.layers[ranges.len() - 1].outputs.as_ref())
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
        let ranges = self.layers();
        check_size("gradient entries", self.parameters().len(), gradient.len())?;
        check_size("layers on the tape", ranges.len(), tape.layers.len())?;
        let ends = [
            (x.shape(), 0),
            (inputs.as_ref().map_or(x.shape(), |inputs| inputs.shape()), 0),
            (by_outputs.shape(), ranges.len()),
        ];
        for ((rows, columns), level) in
            tape.layers.iter().map(|layer| layer.outputs.shape()).zip(1..).chain(ends)
        {
            check_size("rows of the batch", x.nrows(), rows)?;
            check_size("columns of a layer", self.widths()[level], columns)?;
        }

        for layer in &mut tape.layers {
            layer.deltas.resize_with(x.nrows(), layer.outputs.ncols(), |_, _| 0.0);
        }
        tape.layers[ranges.len() - 1].deltas.copy_from(by_outputs);
        for (l, (weights, biases)) in ranges.into_iter().enumerate().rev() {
            let (earlier, rest) = tape.layers.split_at_mut(l);
            let (layer, is_residual) = (&mut rest[0], self.is_residual(l));
            if is_residual {
                earlier[l - 1].deltas.copy_from(&layer.deltas);
            }
            if l + 2 < self.widths().len() {
                zip!(&mut layer.deltas, &layer.slopes)
                    .for_each(|unzip!(delta, slope)| *delta *= slope);
            }
            let (deltas, (rows, columns)) =
                (layer.deltas.as_ref(), (self.widths()[l], biases.len()));
            gradient[biases]
                .iter_mut()
                .zip(deltas.col_iter())
                .for_each(|(sum, deltas)| *sum += deltas.sum());
            let by_weights =
                MatMut::from_column_major_slice_mut(&mut gradient[weights.clone()], columns, rows);
            product(
                by_weights,
                Accum::Add,
                deltas.transpose(),
                earlier.last().map_or(x, |layer| layer.outputs.as_ref()),
            );

            let transposed =
                MatRef::from_column_major_slice(&self.parameters()[weights], columns, rows);
            if let Some(below) = earlier.last_mut() {
                product(
                    below.deltas.as_mut(),
                    if is_residual { Accum::Add } else { Accum::Replace },
                    deltas,
                    transposed,
                );
            } else if let Some(inputs) = inputs.take() {
                product(inputs, Accum::Add, deltas, transposed);
            }
        }
        Ok(())
    }
}
