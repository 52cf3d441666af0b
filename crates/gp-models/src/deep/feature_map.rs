use std::ops::Range;

use faer::{MatMut, MatRef};
use gp_kernels::KernelError;
use gp_nn::Mlp;

/// A trainable map from inputs to features, which a [`Deep`](crate::Deep) kernel puts in front of
/// a base kernel. It must treat each row on its own.
pub trait FeatureMap: Send + Sync {
    /// What a forward pass leaves for the pullback; `()` if nothing. It is reused between steps.
    type Tape: Default + Send + Sync + 'static;

    /// How many input columns it takes, and how many features it gives.
    fn shape(&self) -> (usize, usize);

    /// Its parameters, all unconstrained.
    fn weights(&self) -> &[f64];

    /// The same parameters, to be changed.
    fn weights_mut(&mut self) -> &mut [f64];

    /// The runs of [`Self::weights`], in order, that weight decay should leave alone.
    fn biases(&self) -> Vec<Range<usize>> {
        Vec::new()
    }

    /// Anything besides its type and its weights that the features depend on, so that two maps are
    /// not taken for each other.
    fn settings(&self) -> impl std::hash::Hash
    where
        Self: Sized,
    {
    }

    /// Writes the features of each row of `x`.
    fn forward(&self, x: MatRef<'_, f64>, tape: &mut Self::Tape, features: MatMut<'_, f64>);

    /// Given a gradient by the features of the last forward pass, adds the gradient by the weights
    /// to `gradient`, and by `x` to `inputs`.
    fn pullback(
        &self,
        x: MatRef<'_, f64>,
        tape: &mut Self::Tape,
        by_features: MatRef<'_, f64>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    );
}

pub(super) fn check_inputs(map: &impl FeatureMap, x: MatRef<'_, f64>) -> Result<(), KernelError> {
    KernelError::check_size("input columns of the feature map", map.shape().0, x.ncols())
}

const CHECKED: &str = "the deep kernel has checked the shapes";

impl FeatureMap for Mlp {
    type Tape = gp_nn::Tape;

    fn shape(&self) -> (usize, usize) {
        (self.widths()[0], self.widths()[self.widths().len() - 1])
    }

    fn weights(&self) -> &[f64] {
        self.parameters()
    }

    fn weights_mut(&mut self) -> &mut [f64] {
        self.parameters_mut()
    }

    fn biases(&self) -> Vec<Range<usize>> {
        self.layers().into_iter().map(|(_, biases)| biases).collect()
    }

    fn settings(&self) -> impl std::hash::Hash {
        (self.widths(), self.activation(), self.has_residuals())
    }

    fn forward(&self, x: MatRef<'_, f64>, tape: &mut Self::Tape, mut features: MatMut<'_, f64>) {
        features.copy_from(Mlp::forward(self, x, tape).expect(CHECKED));
    }

    fn pullback(
        &self,
        x: MatRef<'_, f64>,
        tape: &mut Self::Tape,
        by_features: MatRef<'_, f64>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        self.backward(x, tape, by_features, gradient, inputs).expect(CHECKED);
    }
}
