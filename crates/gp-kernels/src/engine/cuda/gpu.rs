//! The process's one GPU: finding it, compiling for it, and launching kernels on it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use cudarc::driver::{CudaContext, CudaModule, CudaStream, DriverError, LaunchArgs, LaunchConfig};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};

use super::matrix::Matrix;
use crate::{DeviceError, KernelError};

/// Earlier cards have no float64 tensor instructions.
const LEAST_CAPABILITY: i32 = 8;

#[derive(Debug)]
pub(super) struct Gpu {
    pub name: String,
    pub stream: Arc<CudaStream>,
    /// What to compile for. The driver takes it on to any later card.
    architecture: &'static str,
    /// By their source.
    modules: Mutex<HashMap<String, Arc<CudaModule>>>,
    buffers: Mutex<Buffers>,
}

/// The operands and the sums of a pass. They are kept, since mapping them takes as long as a small product.
#[derive(Debug)]
pub(super) struct Buffers {
    pub operands: [Matrix; 2],
    pub sums: Matrix,
}

impl Gpu {
    pub fn get() -> Result<&'static Self, DeviceError> {
        static GPU: LazyLock<Result<Gpu, String>> = LazyLock::new(Gpu::open);
        GPU.as_ref().map_err(|cause| DeviceError::Unavailable { cause: cause.clone() })
    }

    #[allow(unsafe_code, reason = "loading a library runs its initialisers")]
    fn open() -> Result<Self, String> {
        // SAFETY: these are NVIDIA's libraries, which may be loaded at any time. Every other call into
        // cudarc panics if its library is missing.
        if !unsafe { cudarc::driver::sys::is_culib_present() } {
            return Err("NVIDIA's driver (libcuda) is not installed".into());
        }
        // SAFETY: as above.
        if !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
            return Err("CUDA's run-time compiler (libnvrtc) is not on the library path".into());
        }
        let context = CudaContext::new(0).map_err(describe)?;
        let name = context.name().map_err(describe)?;
        let (capability, _) = context.compute_capability().map_err(describe)?;
        if capability < LEAST_CAPABILITY {
            return Err(format!("the {name} has a compute capability below {LEAST_CAPABILITY}.0"));
        }
        let stream = context.default_stream();
        let empty = || Matrix::new(&stream).map_err(describe);
        let buffers = Mutex::new(Buffers { operands: [empty()?, empty()?], sums: empty()? });
        let architecture = if capability == LEAST_CAPABILITY { "compute_80" } else { "compute_90" };
        let gpu = Self { name, stream, architecture, modules: Mutex::default(), buffers };
        // A compiler that is newer than the driver shows only when its output is loaded.
        match gpu.module("__global__ void nothing() {}".into()) {
            Ok(_) => Ok(gpu),
            Err(error) => {
                Err(format!("libnvrtc does not suit the driver, and may be newer ({error})"))
            }
        }
    }

    /// Compiles the source, unless that has been done before.
    pub fn module(&self, source: String) -> Result<Arc<CudaModule>, DeviceError> {
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(module) = modules.get(&source) {
            return Ok(module.clone());
        }
        // The formulas name values that a pass may not use, and warnings of that would bury an error.
        let quiet = vec!["--disable-warnings".to_owned()];
        let options = CompileOptions {
            arch: Some(self.architecture),
            options: quiet,
            ..CompileOptions::default()
        };
        let ptx = compile_ptx_with_opts(&source, options)
            .map_err(|error| DeviceError::Failed { cause: error.to_string() })?;
        let module = self.stream.context().load_module(ptx)?;
        modules.insert(source, module.clone());
        Ok(module)
    }

    /// Waits until no other pass is using them.
    pub fn buffers(&self) -> MutexGuard<'_, Buffers> {
        self.buffers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Starts a grid of blocks, each of this many threads.
#[allow(unsafe_code, reason = "the compiler cannot check a kernel's arguments")]
pub(super) fn launch(
    kernel: &mut LaunchArgs<'_>,
    grid: [usize; 2],
    threads: usize,
) -> Result<(), DriverError> {
    let config = LaunchConfig {
        grid_dim: (grid[0] as u32, grid[1] as u32, 1),
        block_dim: (threads as u32, 1, 1),
        shared_mem_bytes: 0,
    };
    // SAFETY: the callers, all in this module's parent, pass each kernel the arguments that it declares.
    // Every buffer is padded to the whole cells that the grid covers.
    unsafe { kernel.launch(config) }.map(drop)
}

fn describe(error: DriverError) -> String {
    error.error_string().map_or(format!("{:?}", error.0), |text| text.to_string_lossy().into())
}

impl From<DriverError> for DeviceError {
    fn from(error: DriverError) -> Self {
        Self::Failed { cause: describe(error) }
    }
}

impl From<DriverError> for KernelError {
    fn from(error: DriverError) -> Self {
        Self::Device(error.into())
    }
}
