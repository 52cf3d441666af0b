//! What stands in for the `cuda` module in a build without that feature.

use std::sync::atomic::AtomicBool;

use faer::{MatMut, MatRef};

use super::product::Precision;
use super::{Adjoint, Points};
use crate::{DeviceError, KernelError};

pub(crate) fn gpu_name() -> Result<&'static str, DeviceError> {
    Err(DeviceError::NotBuilt)
}

/// There are no points on a GPU, so none of its methods can be called.
#[derive(Debug)]
pub(super) enum Resident {}

impl Resident {
    pub fn new(_: &Points) -> Result<Self, DeviceError> {
        Err(DeviceError::NotBuilt)
    }

    pub fn product(
        &self,
        _: &Points,
        _others: Option<&Points>,
        _: MatRef<'_, f64>,
        _: MatMut<'_, f64>,
        _: Precision,
        _: &AtomicBool,
    ) -> Result<(), KernelError> {
        match *self {}
    }

    pub fn pullback(
        &self,
        _: &Points,
        _factors: &[[MatRef<'_, f64>; 2]],
        _: &mut Adjoint,
        _: &AtomicBool,
    ) -> Result<(), KernelError> {
        match *self {}
    }
}
