use faer::Mat;

use crate::{Encoding, Kernel, KernelError, Leaves};

/// What a kernel keeps that maps its inputs and hands them to another.
pub(super) struct Mapped {
    pub inputs: Mat<f64>,
    /// The gradient by those.
    pub by_inputs: Mat<f64>,
}

impl Default for Mapped {
    fn default() -> Self {
        Self { inputs: Mat::new(), by_inputs: Mat::new() }
    }
}

impl Mapped {
    /// Encodes the mapped `inputs` under the inner `kernel`.
    pub fn encode(
        kernel: &dyn Kernel,
        inputs: Mat<f64>,
        encoding: &mut Encoding,
    ) -> Result<(), KernelError> {
        let (this, inner) = encoding.wrapper::<Self>();
        this.inputs = inputs;
        kernel.encode(this.inputs.as_ref(), inner)
    }

    /// Decodes the inner `kernel`, and finds the gradient by the mapped inputs if that `is_wanted`.
    pub fn decode<'e>(
        kernel: &dyn Kernel,
        encoding: &'e mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        is_wanted: bool,
    ) -> &'e Self {
        let (this, inner) = encoding.wrapper::<Self>();
        if is_wanted {
            this.by_inputs = Mat::zeros(this.inputs.nrows(), this.inputs.ncols());
        }
        let by_inputs = is_wanted.then(|| this.by_inputs.as_mut());
        kernel.decode(this.inputs.as_ref(), inner, leaves, gradient, by_inputs);
        this
    }
}
