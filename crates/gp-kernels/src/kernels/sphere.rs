use std::fmt;

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::mapped::Mapped;
use crate::{Encoding, Kernel, KernelError, Leaves, Start, kernel_operators, parameters};

/// The Earth's mean radius, in kilometres.
const RADIUS: f64 = 6371.0;

/// A kernel on two columns that hold longitude and then latitude, in degrees.
///
/// The inner kernel sees each place as a point in space, R (cos φ cos λ, cos φ sin λ, sin φ) with
/// R = 6,371 km. Distances are then chords, under which every kernel stays positive definite. Up to 1,000 km
/// they are within 0.1% of the distance along the ground. A radial kernel gets one lengthscale, in kilometres.
///
/// ```
/// use gp_kernels::{Kernel, Matern12, Sphere, faer::mat};
///
/// // One degree apart, across the date line.
/// let kernel = Sphere::new(Matern12::isotropic().with_lengthscale(111.2));
/// let gram = kernel.gram(mat![[179.5, 0.0], [-179.5, 0.0]].as_ref())?;
/// assert!((gram[(0, 1)] - (-1f64).exp()).abs() < 1e-4);
/// # Ok::<(), gp_kernels::KernelError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sphere<K> {
    kernel: K,
}
parameters!([K: Kernel] Sphere<K> { ..kernel });
kernel_operators!([K: Kernel] Sphere<K>);

impl<K> Sphere<K> {
    /// `kernel` on the sphere.
    pub fn new(kernel: K) -> Self {
        Self { kernel }
    }

    /// The kernel inside it.
    pub fn kernel(&self) -> &K {
        &self.kernel
    }

    /// The same kernel, to be changed.
    pub fn kernel_mut(&mut self) -> &mut K {
        &mut self.kernel
    }
}

/// The unit vectors up, east and north at row `i`, and the cosine of its latitude.
fn frame(x: MatRef<'_, f64>, i: usize) -> ([[f64; 3]; 3], f64) {
    let (sin_lon, cos_lon) = x[(i, 0)].to_radians().sin_cos();
    let (sin_lat, cos_lat) = x[(i, 1)].to_radians().sin_cos();
    let up = [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat];
    let east = [-sin_lon, cos_lon, 0.0];
    let north = [-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat];
    ([up, east, north], cos_lat)
}

fn in_space(x: MatRef<'_, f64>) -> Result<Mat<f64>, KernelError> {
    KernelError::check_map("sphere", x)?;
    let mut points = Mat::zeros(x.nrows(), 3);
    for i in 0..x.nrows() {
        let [longitude, latitude] = [x[(i, 0)], x[(i, 1)]];
        if longitude.abs() > 360.0 || latitude.abs() > 90.0 {
            return Err(KernelError::NotAPlace { longitude, latitude });
        }
        let ([up, ..], _) = frame(x, i);
        (0..3).for_each(|k| points[(i, k)] = RADIUS * up[k]);
    }
    Ok(points)
}

impl<K: Kernel> Kernel for Sphere<K> {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        encoding.identify("sphere");
        Mapped::encode(&self.kernel, in_space(x)?, encoding)
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        let points = Mapped::decode(&self.kernel, encoding, leaves, gradient, inputs.is_some());
        let Some(mut inputs) = inputs else { return };
        for i in 0..x.nrows() {
            let ([_, east, north], cos_lat) = frame(x, i);
            let toward = |direction: [f64; 3]| {
                RADIUS.to_radians()
                    * (0..3).map(|k| points.by_inputs[(i, k)] * direction[k]).sum::<f64>()
            };
            inputs[(i, 0)] += cos_lat * toward(east);
            inputs[(i, 1)] += toward(north);
        }
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        let points = in_space(data.x)?;
        let mut data = data.on(points.as_ref());
        data.is_isotropic = true;
        self.kernel.start(data)
    }

    fn longitudes(&self) -> Vec<usize> {
        vec![0]
    }
}

impl<K: Kernel> fmt::Display for Sphere<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sphere({})", self.kernel)
    }
}
