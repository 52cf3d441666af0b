use faer::linalg::matmul::matmul;
use faer::{Accum, Par};

use crate::engine::{
    Formula, Lane, Pair, RandomFeatures, Sink, TILE, Tile, multiply_and_sum, view, view_mut,
};
use crate::simd::{Pack, vectorised};

/// (shift + a · b)^degree. Its own number is the shift.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dot {
    pub shift: f64,
    pub degree: u32,
}

impl Dot {
    pub const PLAIN: Self = Self { shift: 0.0, degree: 1 };
}

impl Formula for Dot {
    fn kind(&self) -> (&'static str, u32) {
        ("dot", self.degree)
    }

    fn scalars(&self) -> usize {
        1
    }

    fn tiles(&self) -> usize {
        2
    }

    fn evaluate(&self, pair: Pair<'_>, value: &mut Tile, kept: &mut [Tile], _: bool) {
        let a = view(pair.a, TILE, pair.a.len());
        let b = view(pair.b, pair.columns, pair.b.len());
        matmul(
            view_mut(value, TILE, pair.columns),
            Accum::Replace,
            a,
            b.transpose(),
            1.0,
            Par::Seq,
        );
        raise(pair.arch, *self, &mut value[..pair.columns], &mut kept[1]);
    }

    fn pull_back(
        &self,
        pair: Pair<'_>,
        _: &Tile,
        kept: &mut [Tile],
        weights: &Tile,
        sink: Sink<'_>,
    ) {
        let [weighted, slope, ..] = kept else { unreachable!("`tiles` asks for these") };
        let Pair { rows, columns, .. } = pair;
        sink.scalars[0] += multiply_and_sum(pair.arch, &weights[..columns], slope, Some(weighted));
        let weighted = view(weighted, rows, columns);
        let width = pair.a.len();
        matmul(
            view_mut(sink.a, rows, width),
            Accum::Add,
            weighted,
            view(pair.b, columns, width),
            1.0,
            Par::Seq,
        );
        matmul(
            view_mut(sink.b, columns, width),
            Accum::Add,
            weighted.transpose(),
            view(pair.a, rows, width),
            1.0,
            Par::Seq,
        );
    }

    fn random_features(&self) -> Option<RandomFeatures> {
        Some(RandomFeatures::Dot(*self))
    }

    fn has_metric(&self) -> bool {
        false
    }

    fn linear_shift(&self) -> Option<f64> {
        (self.degree == 1).then_some(self.shift)
    }

    fn variance(&self, features: &[Lane], i: usize) -> f64 {
        (self.shift + features.iter().map(|lane| lane.0[i].powi(2)).sum::<f64>())
            .powi(self.degree as i32)
    }
}

vectorised! {
    fn raise<'a, S>(simd, formula: Dot, values: &'a mut [Lane], slopes: &'a mut Tile) -> () {
        let constant = |value: f64| Pack::<S, 4>::splat(simd, value);
        let shift = constant(formula.shift);
        let degree = constant(f64::from(formula.degree));
        let one = constant(1.0);
        for (values, slopes) in values.iter_mut().zip(slopes) {
            for at in (0..TILE).step_by(Pack::<S, 4>::LEN) {
                let base = Pack::load(simd, &values.0, at) + shift;
                let mut lower_power = one;
                for _ in 1..formula.degree {
                    lower_power = lower_power * base;
                }
                (lower_power * base).store(&mut values.0, at);
                (lower_power * degree).store(&mut slopes.0, at);
            }
        }
    }
}
