use std::fmt;

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::mapped::Mapped;
use super::text::Call;
use crate::{
    Encoding, Kernel, KernelError, Leaves, Param, Start, Transform, kernel_operators, parameters,
};

/// Starts alternate between these angles, in degrees. A start midway between a field's own axes has no
/// gradient, and round angles are the likeliest to be so.
const STARTS: [f64; 2] = [20.0, 65.0];

/// The degrees that the angle moves when the optimiser takes a step of 1.
const STEP: f64 = 30.0;

/// A kernel on two columns whose axes are turned by a learned angle θ, for a map that is stretched along
/// some slanted direction.
///
/// The inner kernel sees (x₀ cos θ + x₁ sin θ, x₁ cos θ − x₀ sin θ). So its first lengthscale is along the
/// direction θ, in degrees anticlockwise from the first column, and its second is across that. The two
/// columns must be in the same unit.
///
/// ```
/// use gp_kernels::{Kernel, Matern12, Rotated, faer::mat};
///
/// let kernel = Rotated::new(Matern12::ard().with_lengthscales([100.0, 1.0])).with_angle(45.0);
/// let gram = kernel.gram(mat![[0.0, 0.0], [3.0, 3.0], [3.0, -3.0]].as_ref())?;
/// assert!(gram[(0, 1)] > 0.95 && gram[(0, 2)] < 0.02);
/// # Ok::<(), gp_kernels::KernelError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rotated<K> {
    angle: Param,
    kernel: K,
}
parameters!([K: Kernel] Rotated<K> { angle, ..kernel });
kernel_operators!([K: Kernel] Rotated<K>);

impl<K> Rotated<K> {
    /// With an angle that starts from the data. `kernel` should have a lengthscale for each column.
    pub fn new(kernel: K) -> Self {
        Self { angle: Param::automatic().with_transform(Transform::Identity), kernel }
    }

    /// Sets the angle θ, in degrees.
    #[must_use]
    pub fn with_angle(self, angle: impl Into<Param>) -> Self {
        Self { angle: angle.into().with_transform(Transform::Identity), ..self }
    }

    /// The kernel inside it.
    pub fn kernel(&self) -> &K {
        &self.kernel
    }

    /// The same kernel, to be changed.
    pub fn kernel_mut(&mut self) -> &mut K {
        &mut self.kernel
    }

    fn turn(&self, x: MatRef<'_, f64>) -> Result<Mat<f64>, KernelError> {
        KernelError::check_map("rotated", x)?;
        let axes = self.axes();
        Ok(Mat::from_fn(x.nrows(), 2, |i, k| axes[k][0] * x[(i, 0)] + axes[k][1] * x[(i, 1)]))
    }

    /// The directions along the angle and across it.
    fn axes(&self) -> [[f64; 2]; 2] {
        let (sin, cos) = self.angle.value().to_radians().sin_cos();
        [[cos, sin], [-sin, cos]]
    }
}

impl<K: Kernel> Kernel for Rotated<K> {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        Mapped::encode(&self.kernel, self.turn(x)?, encoding)
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        mut inputs: Option<MatMut<'_, f64>>,
    ) {
        let (by_angle, by_kernel) = gradient.split_at_mut(1);
        let Mapped { inputs: turned, by_inputs: by_turned } =
            Mapped::decode(&self.kernel, encoding, leaves, by_kernel, true);
        let [along, across] = self.axes();
        for i in 0..x.nrows() {
            let [by_along, by_across] = [by_turned[(i, 0)], by_turned[(i, 1)]];
            by_angle[0] += (by_along * turned[(i, 1)] - by_across * turned[(i, 0)]).to_radians();
            if let Some(inputs) = &mut inputs {
                (0..2).for_each(|k| inputs[(i, k)] += by_along * along[k] + by_across * across[k]);
            }
        }
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        if data.is_isotropic || !self.kernel.longitudes().is_empty() {
            return Err(KernelError::RotatedSphere);
        }
        self.angle.suggest(STARTS[data.attempt % STARTS.len()], f64::NEG_INFINITY, f64::INFINITY);
        self.angle.set_step(STEP);
        let turned = self.turn(data.x)?;
        self.kernel.start(data.on(turned.as_ref()))
    }
}

impl<K: Kernel> fmt::Display for Rotated<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Call::new("rotated").flag(&self.kernel, true).param("angle", &self.angle).write(f)
    }
}
