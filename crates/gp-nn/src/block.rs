//! The arithmetic of both passes, on a few rows and one thread.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, unzip, zip};

use crate::Mlp;

#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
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

impl Block {
    pub fn outputs(&self) -> MatRef<'_, f64> {
        self.layers[self.layers.len() - 1].outputs.as_ref()
    }

    pub fn forward(&mut self, network: &Mlp, x: MatRef<'_, f64>) {
        let ranges = network.layers();
        self.layers.resize_with(ranges.len(), || Layer {
            outputs: Mat::new(),
            slopes: Mat::new(),
            deltas: Mat::new(),
        });
        for (l, (weights, biases)) in ranges.iter().cloned().enumerate() {
            let (earlier, rest) = self.layers.split_at_mut(l);
            let inputs = earlier.last().map_or(x, |layer| layer.outputs.as_ref());
            let layer = &mut rest[0];
            let weights = MatRef::from_row_major_slice(
                &network.parameters()[weights],
                inputs.ncols(),
                biases.len(),
            );
            layer.outputs.resize_with(x.nrows(), biases.len(), |_, _| 0.0);
            layer.slopes.resize_with(x.nrows(), biases.len(), |_, _| 1.0);
            matmul(layer.outputs.as_mut(), Accum::Replace, inputs, weights, 1.0, Par::Seq);
            for (j, &bias) in network.parameters()[biases].iter().enumerate() {
                let outputs = layer.outputs.col_as_slice_mut(j);
                let slopes = layer.slopes.col_as_slice_mut(j);
                if l + 1 < ranges.len() {
                    network.activation.apply(outputs, bias, slopes);
                } else {
                    outputs.iter_mut().for_each(|output| *output += bias);
                }
            }
            if network.is_residual(l) {
                layer.outputs += inputs;
            }
        }
    }

    /// Adds the gradient by the parameters to `gradient`.
    pub fn backward(
        &mut self,
        network: &Mlp,
        x: MatRef<'_, f64>,
        by_outputs: MatRef<'_, f64>,
        gradient: &mut [f64],
    ) {
        for layer in &mut self.layers {
            layer.deltas.resize_with(x.nrows(), layer.outputs.ncols(), |_, _| 0.0);
        }
        let last = self.layers.len() - 1;
        self.layers[last].deltas.copy_from(by_outputs);
        for (l, (weights, biases)) in network.layers().into_iter().enumerate().rev() {
            let (earlier, rest) = self.layers.split_at_mut(l);
            let layer = &mut rest[0];
            let is_residual = network.is_residual(l);
            if is_residual {
                earlier[l - 1].deltas.copy_from(&layer.deltas);
            }
            if l < last {
                zip!(&mut layer.deltas, &layer.slopes)
                    .for_each(|unzip!(delta, slope)| *delta *= slope);
            }
            let deltas = layer.deltas.as_ref();
            let inputs = earlier.last().map_or(x, |layer| layer.outputs.as_ref());
            gradient[biases]
                .iter_mut()
                .zip(deltas.col_iter())
                .for_each(|(sum, deltas)| *sum += deltas.sum());
            let by_weights = MatMut::from_column_major_slice_mut(
                &mut gradient[weights.clone()],
                deltas.ncols(),
                inputs.ncols(),
            );
            matmul(by_weights, Accum::Add, deltas.transpose(), inputs, 1.0, Par::Seq);
            if let Some(below) = earlier.last_mut() {
                let accum = if is_residual { Accum::Add } else { Accum::Replace };
                through(&network.parameters()[weights], deltas, accum, below.deltas.as_mut());
            }
        }
    }

    /// After [`Self::backward`], adds the gradient by the inputs to `out`.
    pub fn add_by_inputs(&self, network: &Mlp, out: MatMut<'_, f64>) {
        let deltas = self.layers[0].deltas.as_ref();
        through(&network.parameters()[..deltas.ncols() * out.ncols()], deltas, Accum::Add, out);
    }
}

/// Takes a layer's deltas back through its weights.
fn through(weights: &[f64], deltas: MatRef<'_, f64>, accum: Accum, out: MatMut<'_, f64>) {
    let transposed = MatRef::from_column_major_slice(weights, deltas.ncols(), out.ncols());
    matmul(out, accum, deltas, transposed, 1.0, Par::Seq);
}
