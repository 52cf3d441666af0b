//! A candidate model, as terms that each play a known part.

use gp_kernels::{
    Cycle, IntegratedRandomWalk, Kernel, Linear, Matern12, Matern32, Matern52, Param, Parameters,
    Prior, Product, RandomWalk, Rbf, Seasonal, Sum,
};

use crate::any::AnyKernel;
use crate::model::{GaussianNoise, Spec};
use crate::observation::Observation;

/// A season is expected to keep its shape for about this many spans of the data, give or take this much in the logarithm.
const LASTING_SPANS: f64 = 10.0;
const LASTING_SIGMA: f64 = 2.0;

/// A power within this of 1 is not worth a change of units.
const SLIGHT_POWER: f64 = 0.1;

/// Periods within this share of each other are those of one season.
const SAME_PERIOD: f64 = 0.01;

/// The terms of the kernel are in this order, so that rivals' seasons line up from the end.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Part {
    /// The user's whole kernel.
    Given,
    Line,
    Walk,
    BendingLine,
    Main {
        smoothness: Smoothness,
        is_isotropic: bool,
    },
    Second,
    /// A rough term beside smoother ones.
    Background,
    Additive {
        column: usize,
    },
    Season {
        column: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Smoothness {
    Rough,
    Once,
    Twice,
    Infinite,
}

pub(super) const PLAIN: Part = Part::Main { smoothness: Smoothness::Twice, is_isotropic: false };

impl Part {
    pub fn is_trend(self) -> bool {
        matches!(self, Self::Line | Self::Walk | Self::BendingLine)
    }

    /// With automatic parameters.
    pub fn kernel(self) -> AnyKernel {
        macro_rules! shaped {
            ($kernel:ident, $is_isotropic:expr) => {
                if $is_isotropic { $kernel::isotropic() } else { $kernel::ard() }.into()
            };
        }
        match self {
            Self::Line => Linear::ard().into(),
            Self::Background => Matern12::ard().into(),
            Self::Walk => RandomWalk::new().into(),
            Self::BendingLine => IntegratedRandomWalk::new().into(),
            Self::Main { smoothness, is_isotropic } => match smoothness {
                Smoothness::Rough => shaped!(Matern12, is_isotropic),
                Smoothness::Once => shaped!(Matern32, is_isotropic),
                Smoothness::Twice => shaped!(Matern52, is_isotropic),
                Smoothness::Infinite => shaped!(Rbf, is_isotropic),
            },
            Self::Additive { column } => AnyKernel::from(Matern52::ard()).on([column]).into(),
            Self::Second => Matern32::ard().into(),
            Self::Season { .. } | Self::Given => unreachable!("these come with their kernels"),
        }
    }
}

/// To so many significant digits, since the summary prints it whole.
fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// A season whose shape may drift, along one of so many `columns`, which has this `span`.
pub(super) fn season(cycle: Cycle, column: usize, columns: usize, span: f64) -> AnyKernel {
    let period = if cycle.is_whole {
        Param::fixed(rounded(cycle.period, 9))
    } else {
        Param::new(cycle.period)
    };
    // A prior's mode lies below its median by this factor.
    let median = rounded(LASTING_SPANS * span * LASTING_SIGMA.powi(2).exp(), 2);
    let lasting = Param::new(span).with_prior(Prior::LogNormal { median, sigma: LASTING_SIGMA });
    let drift = Matern12::ard().with_lengthscale(lasting).with_variance(Param::fixed(1.0));
    let factors = vec![Seasonal::new(cycle.harmonics).with_period(period).into(), drift.into()];
    let product = AnyKernel::from(Product(factors));
    if columns == 1 { product } else { product.on([column]).into() }
}

/// The transform's power that is furthest from 1, unless all are close to it.
pub(super) fn strongest_power(observation: &Observation) -> Option<f64> {
    let bend = |power: &f64| (power - 1.0).abs();
    let powers = observation.transform.iter().flat_map(|own| own.values());
    powers.filter(|power| bend(power) > SLIGHT_POWER).max_by(|a, b| bend(a).total_cmp(&bend(b)))
}

pub(super) struct Season {
    /// Among the terms.
    pub place: usize,
    pub column: usize,
    pub period: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Design {
    pub model: Spec<(AnyKernel, GaussianNoise)>,
    /// One for each term.
    pub parts: Vec<Part>,
    /// The column that a trend moves along, if there are others beside it.
    pub trend_column: Option<usize>,
    /// The loss on the trials' rows, with a charge for each parameter.
    pub score: f64,
}

impl Design {
    pub fn is_plain(&self) -> bool {
        self.parts == [PLAIN]
    }

    pub fn is_noiseless(&self) -> bool {
        self.model.observation.noise.std.is_at_a_bound()
    }

    pub fn seasons(&self) -> Vec<Season> {
        let season = |(place, (part, kernel)): (usize, (Part, AnyKernel))| match part {
            Part::Season { column } => Some(Season {
                place,
                column,
                period: kernel.parameter("seasonal.period").ok()?.value(),
            }),
            _ => None,
        };
        self.terms().into_iter().enumerate().filter_map(season).collect()
    }

    fn terms(&self) -> Vec<(Part, AnyKernel)> {
        let kernel = &self.model.components.0;
        let kernels =
            if self.parts.len() > 1 { kernel.children() } else { std::slice::from_ref(kernel) };
        self.parts.iter().copied().zip(kernels.iter().cloned()).collect()
    }

    /// A copy whose terms `change` has edited.
    pub fn edited(&self, change: impl FnOnce(&mut Vec<(Part, AnyKernel)>)) -> Self {
        let mut terms = self.terms();
        change(&mut terms);
        terms.sort_by(|a, b| a.0.partial_cmp(&b.0).expect("no part holds a float"));
        let (parts, mut kernels): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
        let mut model = self.model.clone();
        model.components.0 =
            if kernels.len() == 1 { kernels.remove(0) } else { Sum(kernels).into() };
        Self { model, parts, trend_column: self.trend_column, score: f64::INFINITY }
    }

    /// A copy with these further parts, which have yet to start.
    pub fn with(&self, parts: impl IntoIterator<Item = Part>) -> Self {
        let term = |part: Part| match self.trend_column {
            Some(column) if part.is_trend() => (part, part.kernel().on([column]).into()),
            _ => (part, part.kernel()),
        };
        self.edited(|terms| terms.extend(parts.into_iter().map(term)))
    }

    pub fn without(&self, part: Part) -> Self {
        self.edited(|terms| terms.retain(|(own, _)| *own != part))
    }

    /// A copy that also has the trends and the seasons of `other` which it lacks.
    pub fn joined(&self, other: &Self) -> Self {
        let known = self.seasons();
        let is_known = |season: &Season| {
            let is_same = |own: &Season| (own.period / season.period - 1.0).abs() < SAME_PERIOD;
            known.iter().any(|own| own.column == season.column && is_same(own))
        };
        let seasons = other.seasons().into_iter().filter(|season| !is_known(season));
        let others = other.terms();
        let trends =
            others.iter().filter(|(part, _)| part.is_trend() && !self.parts.contains(part));
        let new = trends.chain(seasons.map(|season| &others[season.place]));
        self.edited(|terms| terms.extend(new.cloned()))
    }

    /// The main term's smoothness, and whether it is isotropic.
    pub fn main(&self) -> Option<(Smoothness, bool)> {
        self.parts.iter().find_map(|part| match *part {
            Part::Main { smoothness, is_isotropic } => Some((smoothness, is_isotropic)),
            _ => None,
        })
    }

    /// A copy with another main term, which has yet to start.
    pub fn with_main(&self, smoothness: Smoothness, is_isotropic: bool) -> Self {
        let part = Part::Main { smoothness, is_isotropic };
        self.edited(|terms| {
            terms.retain(|(own, _)| !matches!(own, Part::Main { .. }));
            terms.push((part, part.kernel()));
        })
    }

    /// A copy whose seasons drift this many times more slowly, if it has any. Their size is held too, since a larger one
    /// would bring the drift back.
    pub fn with_steadier_seasons(&self, factor: f64) -> Option<Self> {
        let hold = |kernel: &mut AnyKernel, name: &str, factor: f64| {
            let value = kernel.parameter(name).map(Param::value);
            let held = value.and_then(|value| {
                kernel.set_parameter(name, Param::fixed(rounded(factor * value, 3)))
            });
            held.expect("a season has this parameter");
        };
        (!self.seasons().is_empty()).then(|| {
            self.edited(|terms| {
                for (_, kernel) in
                    terms.iter_mut().filter(|(part, _)| matches!(part, Part::Season { .. }))
                {
                    hold(kernel, "matern12.lengthscale", factor);
                    hold(kernel, "seasonal.variance", 1.0);
                }
            })
        })
    }

    /// A copy whose main term starts from the data again.
    pub fn with_fresh_main(&self) -> Self {
        self.edited(|terms| {
            let mains = terms.iter_mut().filter(|(part, _)| matches!(part, Part::Main { .. }));
            mains.for_each(|(_, kernel)| kernel.forget());
        })
    }
}
