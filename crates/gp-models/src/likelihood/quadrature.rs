//! Expectations under a normal distribution.

use std::sync::LazyLock;

use crate::normal;

/// The 20-point Gauss–Hermite rule for a standard normal. Its nodes are the zeros of the Hermite
/// polynomial He₂₀, which lie within ±8 and at least 0.6 apart.
pub(crate) static HERMITE: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| {
    const NODES: u32 = 20;
    // The orthonormal polynomials of the degrees NODES − 1 and NODES, by their recurrence.
    let hermite = |x: f64| {
        (0..NODES).map(f64::from).fold((0.0, 1.0), |(before, last), k| {
            (last, (x * last - k.sqrt() * before) / (k + 1.0).sqrt())
        })
    };
    let newton = |x: f64, _| x - hermite(x).1 / (f64::from(NODES).sqrt() * hermite(x).0);
    let cells = (-160..160)
        .map(|k| f64::from(k) / 20.0)
        .filter(|&x| hermite(x).1 * hermite(x + 0.05).1 < 0.0);
    let nodes = cells.map(|x| (0..8).fold(x, newton));
    nodes.map(|x| (x, (f64::from(NODES) * hermite(x).0.powi(2)).recip())).collect()
});

/// Past this many deviations from the mean, a normal has no mass that a heavy tail could match.
const FAR: f64 = 12.0;

/// A normal distribution, to take expectations under.
#[derive(Clone, Copy)]
pub(super) struct Normal {
    pub mean: f64,
    pub std: f64,
}

impl Normal {
    fn log_density(self, f: f64) -> f64 {
        normal::log_pdf((f - self.mean) / self.std) - self.std.ln()
    }

    fn reaches(self, f: f64) -> bool {
        (f - self.mean).abs() < FAR * self.std
    }

    /// Nodes and log-weights for a bounded function that changes where `log_density` peaks, at
    /// `near`. The peak may be far narrower than the normal, and Gauss–Hermite would step over it.
    pub fn nodes(
        self,
        log_density: impl Fn(f64) -> f64,
        near: f64,
    ) -> impl Iterator<Item = (f64, f64)> {
        let (centre, finest) = if self.reaches(near) {
            (near, width(log_density, near, self.std))
        } else {
            (self.mean, self.std)
        };
        self.grid(centre, finest, self.mean)
    }

    /// The same for a function of which nothing is known.
    pub fn fine_nodes(self) -> impl Iterator<Item = (f64, f64)> {
        self.grid(self.mean, 1e-4 * self.std, self.mean)
    }

    /// ln E[exp `log_density`], for a density with this `slope` that peaks at `near`.
    pub fn log_expectation(
        self,
        log_density: impl Fn(f64) -> f64,
        mut slope: impl FnMut(f64) -> f64,
        near: f64,
    ) -> f64 {
        let term = |(f, log_weight): (f64, f64)| log_weight + log_density(f);
        if self.reaches(near) {
            return log_sum_exp(&self.nodes(&log_density, near).map(term).collect::<Vec<_>>());
        }
        // The mass is where the two pull equally, or at the mean if the density's tail is heavy.
        let mut inner = self.mean;
        let mut outer = near;
        for _ in 0..60 {
            let middle = 0.5 * (inner + outer);
            let pull = slope(middle) - (middle - self.mean) / self.std / self.std;
            *if pull * (near - self.mean) > 0.0 { &mut inner } else { &mut outer } = middle;
        }
        let joint = |f: f64| log_density(f) + self.log_density(f);
        let mode = if joint(inner) > joint(self.mean) { inner } else { self.mean };
        log_sum_exp(
            &self.grid(mode, width(joint, mode, self.std), mode).map(term).collect::<Vec<_>>(),
        )
    }

    /// The trapezoidal rule after f = centre + finest · sinh t, whose spacing grows with distance.
    /// It covers the centre, and nine deviations around `bulk`.
    fn grid(self, centre: f64, finest: f64, bulk: f64) -> impl Iterator<Item = (f64, f64)> {
        let offset = (bulk - centre) / self.std;
        let ends = [(offset - 9.0).min(-4.0), (offset + 9.0).max(4.0)];
        let [first, last] = ends.map(|end| (end * self.std / finest).asinh());
        // Across the bulk, nodes stay within two thirds of a deviation of each other.
        let nodes = ((last - first) * (5.0 + offset.abs()) / 0.66).ceil();
        let step = (last - first) / nodes;
        (0..=nodes as usize).map(move |k| {
            let growth = (first + step * k as f64).exp();
            let [sinh, cosh] = [-1.0, 1.0].map(|sign| 0.5 * (growth + sign / growth));
            let shift = finest * sinh;
            let z = ((centre - self.mean) + shift) / self.std;
            (centre + shift, normal::log_pdf(z) + (step * finest * cosh / self.std).ln())
        })
    }
}

/// A distance from `near`, from `most` down to 1e-9 of it, within which a log-density changes little.
fn width(log_density: impl Fn(f64) -> f64, near: f64, most: f64) -> f64 {
    let peak = log_density(near);
    let is_level = |width: &f64| {
        [-width, *width].iter().all(|shift| (log_density(near + shift) - peak).abs() < 0.5)
    };
    (0..19).map(|k| most / 3f64.powi(k)).find(is_level).unwrap_or(1e-9 * most)
}

/// ln Σ exp, without overflow.
pub(crate) fn log_sum_exp(terms: &[f64]) -> f64 {
    let largest = terms.iter().copied().fold(f64::MIN, f64::max);
    largest
        + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().max(f64::MIN_POSITIVE).ln()
}
