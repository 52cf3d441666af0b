//! The `--device` option of several commands.

use anyhow::Result;
use clap::ValueEnum;
use gp_models::Device;

#[derive(Clone, Copy, clap::Args)]
pub struct DeviceOption {
    /// Where the iterative solver does its passes over all pairs of rows; see docs/gpu.md
    #[arg(long, default_value = "cpu")]
    device: Name,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Name {
    Cpu,
    /// An NVIDIA GPU; build with --features cuda
    Cuda,
}

impl DeviceOption {
    pub fn is_gpu(self) -> bool {
        self.device != Name::Cpu
    }

    /// The device, or why it cannot be used.
    pub fn open(self) -> Result<Device> {
        let device = if self.is_gpu() { Device::Cuda } else { Device::Cpu };
        device.name()?;
        Ok(device)
    }
}
