//! Kernels that do not look at the inputs' values.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::text::Call;
use super::{setter, suggest_variance};
use crate::engine::{Formula, Lane, Pair, RandomFeatures, Sink, Tile};
use crate::formulas::Dot;
use crate::{Encoding, Kernel, KernelError, Leaves, Param, Start, kernel_operators, parameters};

macro_rules! flat_kernel {
    ($(#[$doc:meta])* $name:ident, $text:literal, starts_at = $share:literal, $encode:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            variance: Param,
        }
        parameters!($name as $text { variance: Variance });
        kernel_operators!($name);

        impl $name {
            /// With an automatic variance.
            pub fn new() -> Self {
                Self::default()
            }

            setter! {
                /// Sets the variance σ².
                with_variance => variance
            }
        }

        impl Kernel for $name {
            fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
                $encode(KernelError::check_sign("variance", self.variance.value())?, x, encoding)
            }

            fn decode(&self, _: MatRef<'_, f64>, encoding: &mut Encoding, leaves: Leaves<'_>, gradient: &mut [f64], _: Option<MatMut<'_, f64>>) {
                gradient[0] += leaves.scalar(encoding, 0);
            }

            fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
                suggest_variance(&mut self.variance, $share * data.variance);
                Ok(())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Call::new($text).param("variance", &self.variance).write(f)
            }
        }
    };
}

flat_kernel! {
    /// σ² for every pair: an unknown offset in a sum, or a scale in a product.
    Constant, "constant", starts_at = 1.0, encode_constant
}
flat_kernel! {
    /// σ² between a row and itself, and zero for every other pair.
    ///
    /// The noise belongs to the row and not to its place: duplicate rows do not share it, and
    /// neither does a query at a training input.
    White, "white", starts_at = 0.1, encode_white
}

fn encode_constant(
    variance: f64,
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    encoding.leaf(Dot { shift: variance, degree: 1 }, x, 0, |_, _, _| 0.0)
}

/// A row's only feature is a serial number that no other encoded row has.
fn encode_white(
    variance: f64,
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    static SERIALS: AtomicU64 = AtomicU64::new(1);
    let first = SERIALS.fetch_add(x.nrows() as u64, Ordering::Relaxed);
    encoding.leaf(SameRow(variance), x, 1, |_, i, _| (first + i as u64) as f64)
}

#[derive(Debug)]
struct SameRow(f64);

impl Formula for SameRow {
    fn scalars(&self) -> usize {
        1
    }

    fn tiles(&self) -> usize {
        0
    }

    fn evaluate(&self, pair: Pair<'_>, value: &mut Tile, _: &mut [Tile], _: bool) {
        for (lane, b) in value[..pair.columns].iter_mut().zip(pair.b[0].0) {
            lane.0 = pair.a[0].0.map(|a| if a == b { self.0 } else { 0.0 });
        }
    }

    fn pull_back(&self, pair: Pair<'_>, _: &Tile, _: &mut [Tile], weights: &Tile, sink: Sink<'_>) {
        for (lane, b) in weights[..pair.columns].iter().zip(pair.b[0].0) {
            sink.scalars[0] += lane
                .0
                .iter()
                .zip(pair.a[0].0)
                .filter(|(_, a)| *a == b)
                .map(|(weight, _)| weight)
                .sum::<f64>();
        }
    }

    fn random_features(&self) -> Option<RandomFeatures> {
        Some(RandomFeatures::White)
    }

    fn has_metric(&self) -> bool {
        false
    }

    fn variance(&self, _: &[Lane], _: usize) -> f64 {
        self.0
    }
}
