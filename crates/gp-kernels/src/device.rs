/// Where the passes over all pairs of points run. See [`Points::move_to`](crate::Points::move_to).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The threads of the current rayon pool.
    #[default]
    Cpu,
    /// The first NVIDIA GPU that the driver shows, which needs the `cuda` feature.
    Cuda,
}

impl Device {
    /// Its name, such as "NVIDIA H100 80GB HBM3", or why it cannot be used.
    ///
    /// ```
    /// use gp_kernels::Device;
    ///
    /// let device = if Device::Cuda.name().is_ok() { Device::Cuda } else { Device::Cpu };
    /// println!("running on the {}", device.name()?);
    /// # Ok::<(), gp_kernels::DeviceError>(())
    /// ```
    pub fn name(self) -> Result<&'static str, DeviceError> {
        match self {
            Self::Cpu => Ok("CPU"),
            Self::Cuda => crate::engine::gpu_name(),
        }
    }
}

/// Why a GPU gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the fields")]
pub enum DeviceError {
    /// The program was built without the `cuda` feature.
    #[error("a GPU was asked for, but this program was built without the `cuda` feature")]
    NotBuilt,
    /// The machine has no GPU that can be used, or lacks one of CUDA's libraries.
    #[error("no GPU can be used: {cause}")]
    Unavailable { cause: String },
    /// The kernel has a part whose formula is the user's own.
    #[error("the custom kernel `{name}` cannot run on a GPU; use the CPU, or built-in kernels")]
    CustomKernel { name: String },
    /// The kernel's parts read too many columns between them.
    #[error(
        "the kernel's parts have {found} features in all, and a GPU takes at most {most}; use the CPU"
    )]
    TooManyFeatures { found: usize, most: usize },
    /// The driver reported an error, such as a lack of memory.
    #[error("the GPU failed: {cause}")]
    Failed { cause: String },
}
