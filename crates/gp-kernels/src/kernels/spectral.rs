use std::f64::consts::TAU;
use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::text::Call;
use super::{Product, Rbf, Sum};
use crate::formulas::Dot;
use crate::params::{EntryMut, Walk};
use crate::{
    Encoding, Kernel, KernelError, Leaves, Param, Parameters, Start, Transform, kernel_operators,
    parameters,
};

/// Σ_q σ_q² exp(−½ Σₖ Δₖ² / ℓ_qk²) cos(2π f_q · Δ), with Δ = x − x′: a spectrum made of Gaussian
/// bumps (Wilson and Adams, 2013), which can learn cycles and carry them forward.
///
/// Automatic components start at the peaks of the data's periodogram, and one at its trend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpectralMixture {
    components: Sum<Vec<Component>>,
}
kernel_operators!(SpectralMixture);

const MOST_COMPONENTS: usize = 1024;

type Component = Product<(Rbf, Cosine)>;

impl SpectralMixture {
    /// With this many components, all started from the data. There may be from 1 to 1,024.
    pub fn new(components: usize) -> Self {
        Self::from_components(vec![
            (Rbf::ard(), [Param::automatic()]);
            components.min(MOST_COMPONENTS + 1)
        ])
    }

    /// With each component's envelope, and its frequencies in cycles for each unit of the input:
    /// one for each column, or one for all.
    pub fn from_components(
        components: impl IntoIterator<Item = (Rbf, impl IntoIterator<Item = impl Into<Param>>)>,
    ) -> Self {
        let signed = |frequency: Param| frequency.with_transform(Transform::Identity);
        let components = components.into_iter().map(|(envelope, frequencies)| {
            Product((
                envelope,
                Cosine { frequency: frequencies.into_iter().map(Into::into).map(signed).collect() },
            ))
        });
        Self { components: Sum(components.collect()) }
    }

    fn check(&self) -> Result<(), KernelError> {
        let count = self.components.0.len();
        let problem = "must be from 1 to 1,024";
        if (1..=MOST_COMPONENTS).contains(&count) {
            return Ok(());
        }
        Err(KernelError::InvalidParameter {
            name: "spectral_mixture.components".into(),
            value: count as f64,
            problem,
        })
    }
}

impl Parameters for SpectralMixture {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        walk.scope("spectral_mixture", |walk| self.components.0.walk(walk));
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        self.components.walk_mut(visit);
    }
}

impl Kernel for SpectralMixture {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        self.check()?;
        // Under a wrapper, the mixture counts as one term of a sum.
        self.components.encode(x, encoding.wrapper::<()>().1)
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        self.components.decode(x, encoding.wrapper::<()>().1, leaves, gradient, inputs);
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        self.check()?;
        let count = self.components.0.len();
        let columns = data.x.ncols();
        let spectra: Vec<_> = (0..columns).map(|k| data.spectrum(k)).collect();
        let mut lines: Vec<(f64, usize, f64)> = Vec::new();
        for (k, spectrum) in spectra.iter().enumerate() {
            lines.push((spectrum.trend, k, 0.05 / spectrum.span));
            lines.extend(spectrum.peaks.iter().map(|peak| (peak.share, k, peak.frequency)));
        }
        lines.sort_by(|a, b| b.0.total_cmp(&a.0));

        for (q, Product((envelope, cosine))) in self.components.0.iter_mut().enumerate() {
            // Later attempts swap the weakest line for the next ones, and vary the envelopes.
            let index = q + if q + 1 == count { data.attempt / 2 } else { 0 };
            let (share, column, frequency) =
                lines.get(index % lines.len().max(1)).copied().unwrap_or_default();
            cosine.start(data.clone())?;
            for (k, (param, spectrum)) in cosine.frequency.iter_mut().zip(&spectra).enumerate() {
                param.suggest(
                    if k == column { frequency } else { 0.0 },
                    f64::NEG_INFINITY,
                    f64::INFINITY,
                );
                param.set_step(0.3 / spectrum.span);
            }
            envelope.start(Start::new(
                data.x,
                data.y,
                data.variance * share.clamp(0.01, 1.0),
                [0, 2, 3, 0][data.attempt % 4],
            ))?;
        }
        Ok(())
    }
}

impl fmt::Display for SpectralMixture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.components.0.len();
        Call::new("spectral_mixture").flag(format_args!("components={count}"), count != 4).write(f)
    }
}

/// cos(2π f · Δ), as the dot product of two points on the unit circle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cosine {
    frequency: Vec<Param>,
}
parameters!(Cosine { frequency });

impl Cosine {
    fn index(&self, column: usize) -> usize {
        column % self.frequency.len()
    }

    fn check(&self, columns: usize) -> Result<(), KernelError> {
        if self.frequency.len() == 1 {
            Ok(())
        } else {
            KernelError::check_size("frequencies", columns, self.frequency.len())
        }
    }
}

impl Kernel for Cosine {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        self.check(x.ncols())?;
        encoding.leaf(Dot::PLAIN, x, 2, |f, i, origin| {
            let cycles: f64 = (0..x.ncols())
                .map(|k| self.frequency[self.index(k)].value() * (x[(i, k)] - origin[k]))
                .sum();
            if f == 0 { (TAU * cycles.fract()).cos() } else { (TAU * cycles.fract()).sin() }
        })
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        mut inputs: Option<MatMut<'_, f64>>,
    ) {
        for i in 0..x.nrows() {
            let by_cycles = TAU * leaves.on_circle(encoding, 0, i).1;
            for k in 0..x.ncols() {
                gradient[self.index(k)] += by_cycles * (x[(i, k)] - encoding.origin(k));
                if let Some(inputs) = &mut inputs {
                    inputs[(i, k)] += by_cycles * self.frequency[self.index(k)].value();
                }
            }
        }
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        self.check(data.x.ncols())?;
        self.frequency = self.frequency.iter().cycle().take(data.x.ncols()).cloned().collect();
        Ok(())
    }
}

impl fmt::Display for Cosine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cosine")
    }
}
