//! Trends that wander: white noise, integrated once or twice.

use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::text::Call;
use super::{REACH, number, setter};
use crate::formulas::{Walk, Wandering};
use crate::state_space::{Features, Process};
use crate::{
    Encoding, Kernel, KernelError, Leaves, Param, Start, StateSpace, kernel_operators, parameters,
};

/// Where a walk sets out from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Origin {
    /// No data has been seen, and the walk is pinned at zero.
    #[default]
    Automatic,
    /// The earliest time in the data, and the data's span. `tilt` is a further variance of the slope there, so
    /// that a steep trend need not be a rough one.
    Found { time: f64, lead: f64, tilt: f64 },
    /// The walk is pinned at this time.
    Given(f64),
}

impl Origin {
    fn time_and_lead(self) -> (f64, f64) {
        match self {
            Self::Automatic => (0.0, 0.0),
            Self::Found { time, lead, .. } => (time, lead),
            Self::Given(time) => (time, 0.0),
        }
    }

    fn tilt(self) -> f64 {
        if let Self::Found { tilt, .. } = self { tilt } else { 0.0 }
    }

    /// The unit of a walk's feature, so that it is of the same size as other kernels' features.
    fn unit(self) -> f64 {
        if let Self::Found { lead, .. } = self { lead } else { 1.0 }
    }
}

/// The power of time that a walk's variance grows with.
fn growth(order: usize) -> i32 {
    2 * order as i32 - 1
}

fn encode(
    order: usize,
    variance: f64,
    origin: Origin,
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    let (time, lead) = origin.time_and_lead();
    let unit = origin.unit();
    let variance = KernelError::check_sign("variance", variance)? * unit.powi(growth(order));
    encoding.identify([time, lead, origin.tilt()].map(f64::to_bits));
    let shape = Wandering { order, lead: lead / unit };
    let formula = Walk { shape, variance, tilt: origin.tilt() * unit * unit };
    encoding.leaf(formula, x, 1, |_, i, _| (x[(i, 0)] - time) / unit)
}

/// A walk starts by covering the data's variance over the distance that a lengthscale would start at.
fn start(order: usize, variance: &mut Param, origin: &mut Origin, data: &Start<'_>) {
    let typical = data.typical_lengths(true);
    let length = typical[0].unwrap_or(1.0);
    let is_outdated = matches!(origin, Origin::Found { .. }) && variance.is_automatic();
    if is_outdated || *origin == Origin::Automatic {
        let time = data.x.col(0).min().unwrap_or(0.0);
        let span = data.x.col(0).max().unwrap_or(0.0) - time;
        let tilt = if order == 1 { 0.0 } else { data.variance / (length * length) };
        *origin = Origin::Found { time, lead: if span > 0.0 { span } else { 1.0 }, tilt };
    }

    let over = |stretch: f64| data.variance / (stretch * length).powi(growth(order));
    let stretch = data.stretches(&typical)[0];
    let most = over(REACH.recip().min(0.01 * stretch));
    variance.suggest(over(stretch), over(1.0) / (REACH * REACH), most);
}

macro_rules! walk_kernel {
    ($(#[$doc:meta])* $name:ident, $text:literal, order = $order:literal) => {
        $(#[$doc])*
        ///
        /// It takes one input column. It wanders in both directions from its origin, so a backcast widens as a
        /// forecast does. An automatic origin is the earliest training time. The walk is not pinned there,
        /// but starts from an unknown level and slope, which are scaled to the data.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            variance: Param,
            origin: Origin,
        }
        // It sets the walk's roughness as much as its size, so it is not trained as other variances are.
 parameters!($name as $text { variance });
        kernel_operators!($name);

        impl $name {
            /// With an automatic variance and origin.
            pub fn new() -> Self {
                Self::default()
            }

            setter! {
                /// Sets the variance σ².
                with_variance => variance
            }

            /// Pins the walk to zero at this time, which gives the formula above as it stands.
            #[must_use]
            pub fn with_origin(self, time: f64) -> Self {
                Self { origin: Origin::Given(time), ..self }
            }
        }

        impl Kernel for $name {
            fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
                KernelError::check_series($text, x)?;
                encode($order, self.variance.value(), self.origin, x, encoding)
            }

            fn decode(
                &self,
                x: MatRef<'_, f64>,
                encoding: &mut Encoding,
                leaves: Leaves<'_>,
                gradient: &mut [f64],
                mut inputs: Option<MatMut<'_, f64>>,
            ) {
                let unit = self.origin.unit();
                leaves.through_factor(encoding, 0, x.nrows(), unit.recip(), &mut inputs);
                gradient[0] += leaves.scalar(encoding, 0) * unit.powi(growth($order));
            }

            fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
                KernelError::check_series($text, data.x)?;
                start($order, &mut self.variance, &mut self.origin, &data);
                Ok(())
            }

            fn state_space(&self, row: &[f64]) -> Result<StateSpace, KernelError> {
                let (origin, lead) = self.origin.time_and_lead();
                let process = Process::Walk { shape: Wandering { order: $order, lead }, origin };
                let walk = StateSpace::of_process(process, number(&self.variance, 0), row.len())?;
                if self.origin.tilt() == 0.0 {
                    return Ok(walk);
                }
                let line = Features::Line { column: 0, centre: origin, slope: self.origin.tilt().sqrt() };
                Ok(walk.plus(StateSpace::new(None, line)?)?.into_one_term())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let (time, _) = self.origin.time_and_lead();
                Call::new($text)
                    .param("variance", &self.variance)
                    .flag(format_args!("origin={time}"), matches!(self.origin, Origin::Given(_)))
                    .write(f)
            }
        }
    };
}

walk_kernel! {
    /// White noise integrated once, which is Brownian motion: σ² min(t, t′), with t measured from the origin.
    /// Its forecast stays at the last level, and σ² is the variance that it gains in a unit of time.
    RandomWalk, "random_walk", order = 1
}
walk_kernel! {
    /// White noise integrated twice: σ² t² (3t′ − t) / 6 for t ≤ t′, measured from the origin. It is a trend whose
    /// slope is a random walk. Its mean is a cubic smoothing spline, and its forecast continues the last slope.
    IntegratedRandomWalk, "integrated_random_walk", order = 2
}
