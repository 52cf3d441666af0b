use std::cell::Cell;

use pulp::Arch;

thread_local! {
    static CHOSEN: Cell<Option<VectorWidth>> = const { Cell::new(None) };
}

/// An instruction set for the tile loops. The widest that the machine has is used by default.
///
/// ```
/// use gp_kernels::{Kernel, Rbf, VectorWidth, faer::mat};
///
/// let x = mat![[0.0], [1.0]];
/// for width in VectorWidth::available() {
///     let gram = width.install(|| Rbf::isotropic().gram(x.as_ref()))?;
///     assert!((gram[(0, 1)] - (-0.5f64).exp()).abs() < 1e-15);
/// }
/// # Ok::<(), gp_kernels::KernelError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct VectorWidth(pub(crate) Arch);

impl VectorWidth {
    /// Every instruction set that this machine has, from scalar code to the widest.
    pub fn available() -> Vec<Self> {
        let mut widths = vec![Self(Arch::Scalar)];
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        widths.extend(pulp::x86::V3::try_new().map(|avx2| Self(Arch::V3(avx2))));
        widths.push(Self(Arch::new()));
        widths.dedup_by_key(|width| width.lanes());
        widths
    }

    /// How many `f64`s a vector holds: 8 for AVX-512, 4 for AVX2, 2 for NEON and 1 for scalar code.
    pub fn lanes(self) -> usize {
        struct Lanes;
        impl pulp::WithSimd for Lanes {
            type Output = usize;
            fn with_simd<S: pulp::Simd>(self, _: S) -> usize {
                S::F64_LANES
            }
        }
        self.0.dispatch(Lanes)
    }

    /// Runs `work`. Points that it encodes on this thread keep this width, on every thread.
    pub fn install<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<VectorWidth>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CHOSEN.set(self.0);
            }
        }
        let _restore = Restore(CHOSEN.replace(Some(self)));
        work()
    }
}

impl Default for VectorWidth {
    /// The width in force on this thread.
    fn default() -> Self {
        CHOSEN.get().unwrap_or_else(|| Self(Arch::new()))
    }
}
