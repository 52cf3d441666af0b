use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Col, MatRef, Par};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::error::check_size;
use crate::{Activation, NnError};

/// How weights start. Both draw from a normal cut off at two deviations; biases start at zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Init {
    /// Variance 1 / inputs.
    LeCun,
    /// Variance 2 / inputs, which makes up for the half that a ReLU drops.
    He,
}

/// A multilayer perceptron: layers h ↦ h W + b, with an activation after all but the last.
///
/// Its parameters are one flat slice. Layer after layer, it holds W (inputs × outputs, row after
/// row) and then b.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Mlp {
    widths: Vec<usize>,
    pub(crate) activation: Activation,
    residual: bool,
    parameters: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    widths: Vec<usize>,
    activation: Activation,
    residual: bool,
    parameters: Vec<f64>,
}

impl TryFrom<Unchecked> for Mlp {
    type Error = NnError;

    fn try_from(saved: Unchecked) -> Result<Self, NnError> {
        Ok(Self {
            residual: saved.residual,
            ..Self::from_parameters(&saved.widths, saved.activation, saved.parameters)?
        })
    }
}

impl Mlp {
    /// A network with LeCun's start. `widths` runs from the inputs to the outputs.
    pub fn new(
        widths: &[usize],
        activation: Activation,
        rng: &mut (impl Rng + ?Sized),
    ) -> Result<Self, NnError> {
        Self::with_init(widths, activation, Init::LeCun, rng)
    }

    /// A network with the given start.
    pub fn with_init(
        widths: &[usize],
        activation: Activation,
        init: Init,
        rng: &mut (impl Rng + ?Sized),
    ) -> Result<Self, NnError> {
        /// The standard deviation that is left of a standard normal after the cut.
        const CUT_STD: f64 = 0.879_625_661_034_239_8;
        let mut parameters = Vec::with_capacity(parameter_count(widths)?);
        for &[inputs, outputs] in widths.array_windows() {
            let std = (if init == Init::He { 2.0 } else { 1.0 } / inputs as f64).sqrt() / CUT_STD;
            let normals = std::iter::repeat_with(|| rng.sample::<f64, _>(StandardNormal));
            parameters
                .extend(normals.filter(|z| z.abs() < 2.0).take(inputs * outputs).map(|z| std * z));
            parameters.resize(parameters.len() + outputs, 0.0);
        }
        Self::from_parameters(widths, activation, parameters)
    }

    /// A network with the given parameters.
    pub fn from_parameters(
        widths: &[usize],
        activation: Activation,
        parameters: Vec<f64>,
    ) -> Result<Self, NnError> {
        check_size("network parameters", parameter_count(widths)?, parameters.len())?;
        Ok(Self { widths: widths.to_vec(), activation, residual: false, parameters })
    }

    /// Makes each hidden layer that is as wide as the hidden layer before it residual:
    /// h ↦ h + activation(h W + b).
    #[must_use]
    pub fn with_residuals(self) -> Self {
        Self { residual: true, ..self }
    }

    pub(crate) fn is_residual(&self, layer: usize) -> bool {
        self.residual
            && layer > 0
            && layer + 2 < self.widths.len()
            && self.widths[layer] == self.widths[layer + 1]
    }

    /// Scales down each layer whose weights stretch some direction by more than `bound`, which
    /// limits how sharply the outputs can change. The stretch comes from power iteration, and may be
    /// underestimated by a few percent.
    pub fn bound_spectral_norms(&mut self, bound: f64) {
        for (weights, biases) in self.layers() {
            let matrix = MatRef::from_column_major_slice(
                &self.parameters[weights.clone()],
                biases.len(),
                weights.len() / biases.len(),
            );
            let mut left = Col::zeros(matrix.nrows());
            let mut right = Col::from_fn(matrix.ncols(), |i| (1.0 + i as f64).sin());
            for _ in 0..16 {
                matmul(left.as_mat_mut(), Accum::Replace, matrix, right.as_mat(), 1.0, Par::Seq);
                matmul(
                    right.as_mat_mut(),
                    Accum::Replace,
                    matrix.transpose(),
                    left.as_mat(),
                    left.norm_l2().recip(),
                    Par::Seq,
                );
            }
            let factor = bound / right.norm_l2();
            if (0.0..1.0).contains(&factor) {
                self.parameters[weights].iter_mut().for_each(|weight| *weight *= factor);
            }
        }
    }

    /// The function after every layer but the last.
    pub fn activation(&self) -> Activation {
        self.activation
    }

    /// Whether [`Self::with_residuals`] was asked for.
    pub fn has_residuals(&self) -> bool {
        self.residual
    }

    /// The widths, from the inputs to the outputs.
    pub fn widths(&self) -> &[usize] {
        &self.widths
    }

    /// Every weight and bias.
    pub fn parameters(&self) -> &[f64] {
        &self.parameters
    }

    /// Every weight and bias, to be changed.
    pub fn parameters_mut(&mut self) -> &mut [f64] {
        &mut self.parameters
    }

    /// Where each layer's weights and biases lie in the parameters.
    pub fn layers(&self) -> Vec<(Range<usize>, Range<usize>)> {
        let mut end = 0;
        let layer = |&[inputs, outputs]: &[usize; 2]| {
            let start = end;
            let split = end + inputs * outputs;
            end = split + outputs;
            (start..split, split..end)
        };
        self.widths.array_windows().map(layer).collect()
    }
}

fn parameter_count(widths: &[usize]) -> Result<usize, NnError> {
    let layers = widths
        .array_windows()
        .map(|&[inputs, outputs]| inputs.saturating_add(1).saturating_mul(outputs));
    match layers.fold(0, usize::saturating_add) {
        count @ 1..=0x1000_0000 if !widths.contains(&0) => Ok(count),
        _ => Err(NnError::Widths { widths: widths.to_vec() }),
    }
}
