mod check;

use std::fmt::Display;

use faer::{ColRef, Mat, MatMut, MatRef};

pub use check::check_gradient;

use crate::state_space::OTHER_KERNEL;
use crate::{
    Adjoint, Columns, Encoding, KernelError, Leaves, Parameters, Points, Start, StateSpace, Weights,
};

/// A covariance function.
///
/// A kernel works in two stages. It *encodes* each point once, as features and a formula for
/// comparing them; the tile loops behind [`Points`] then do the work on pairs. The three required
/// methods are that first stage, and are implemented by kernels that wrap others. The provided
/// methods are for everyday use; [`Points`] has the same operations with buffers kept.
pub trait Kernel: Parameters + Display + Send + Sync {
    /// Encodes the rows of `x`.
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError>;

    /// The reverse of [`Self::encode`]: adds to `gradient` (in the full layout of [`Parameters`])
    /// and to `inputs` (shaped like `x`) what `leaves` implies for them.
    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    );

    /// Gives the automatic parameters their starting values.
    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError>;

    /// The columns that it reads as longitudes, in which a turn of 360 is the same place.
    fn longitudes(&self) -> Vec<usize> {
        Vec::new()
    }

    /// The kernels that it adds up, if it is a sum.
    fn summands(&self) -> Vec<&dyn Kernel> {
        Vec::new()
    }

    /// Whether the last input column says which output each point is of, as for [`Correlated`](crate::Correlated).
    fn reads_outputs(&self) -> bool {
        false
    }

    /// If all its outputs share one term with automatic lengthscales, makes `count` terms of that, and returns true.
    #[doc(hidden)]
    fn repeat_term(&mut self, _count: usize) -> bool {
        false
    }

    /// Its form as a state that moves along one input column, or why it has none. That is what makes a time series
    /// cost O(n). `origin` is any row near the data, from which phases are measured.
    ///
    /// The parameters are not checked here, as they are by [`Points::new`].
    fn state_space(&self, _origin: &[f64]) -> Result<StateSpace, KernelError> {
        Err(OTHER_KERNEL)
    }

    /// The same kernel, acting on these columns of the inputs alone.
    fn on(self, columns: impl IntoIterator<Item = usize>) -> Columns<Self>
    where
        Self: Sized,
    {
        Columns::new(self, columns)
    }

    /// The Gram matrix K(x, x).
    fn gram(&self, x: MatRef<'_, f64>) -> Result<Mat<f64>, KernelError> {
        let points = Points::new(self, x)?;
        points.covariance_with(&points)
    }

    /// The cross-covariance K(a, b), with a row for each row of `a`.
    fn cross_covariance(
        &self,
        a: MatRef<'_, f64>,
        b: MatRef<'_, f64>,
    ) -> Result<Mat<f64>, KernelError> {
        let rows = Points::new(self, a)?;
        rows.covariance_with(&rows.others(self, b)?)
    }

    /// The diagonal of the Gram matrix.
    fn diagonal(&self, x: MatRef<'_, f64>) -> Result<Vec<f64>, KernelError> {
        Ok(Points::new(self, x)?.diagonal())
    }

    /// K(x, x) · v, without storing K.
    fn gram_product(
        &self,
        x: MatRef<'_, f64>,
        v: MatRef<'_, f64>,
    ) -> Result<Mat<f64>, KernelError> {
        KernelError::check_finite("v", v)?;
        let mut product = Mat::zeros(x.nrows(), v.ncols());
        Points::new(self, x)?.gram_product(v, product.as_mut())?;
        KernelError::check_finite("the product", product.as_ref()).map(|()| product)
    }

    /// The gradient of Σᵢⱼ Wᵢⱼ K(xᵢ, xⱼ), by the parameters and by the inputs, in one pass.
    fn pullback(&self, x: MatRef<'_, f64>, weights: Weights<'_>) -> Result<Gradient, KernelError> {
        let mut points = Points::new(self, x)?;
        let mut adjoint = Adjoint::default();
        points.gram_pullback(&[weights], &mut adjoint)?;
        let mut parameters = vec![0.0; self.parameter_count()];
        let mut inputs = Mat::zeros(x.nrows(), x.ncols());
        points.decode(self, x, adjoint.part(0), &mut parameters, Some(inputs.as_mut()));
        KernelError::check_finite(
            "the gradient by the parameters",
            ColRef::from_slice(&parameters).as_mat(),
        )?;
        KernelError::check_finite("the gradient by the inputs", inputs.as_ref())?;
        Ok(Gradient { parameters, inputs })
    }
}

/// The result of [`Kernel::pullback`].
#[derive(Clone, Debug)]
pub struct Gradient {
    /// By each parameter's value, in the full layout of [`Parameters`].
    pub parameters: Vec<f64>,
    /// By each input.
    pub inputs: Mat<f64>,
}
