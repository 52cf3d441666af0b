//! Arithmetic written once, for every vector width.

mod cosine;
mod elementary;
mod float;
mod pack;
mod scalar;
mod width;

pub(crate) use cosine::cos_in_place;
pub(crate) use elementary::ROUNDER;
pub(crate) use float::Float;
pub(crate) use pack::{Pack, Real};
pub use width::VectorWidth;

/// Defines a function whose body is compiled for each instruction set and picked at run time.
///
/// The function takes a `pulp::Arch` first. In the body, `S` is the `pulp::Simd` type and the
/// first argument is its token. Everything the body calls must be `#[inline(always)]`.
macro_rules! vectorised {
    ($(#[$meta:meta])* $vis:vis fn $name:ident<$a:lifetime, $S:ident>(
        $simd:ident, $($arg:ident: $type:ty),* $(,)?
    ) -> $out:ty $body:block) => {
        $(#[$meta])*
        $vis fn $name<$a>(arch: pulp::Arch, $($arg: $type),*) -> $out {
            struct Call<$a> { $($arg: $type),* }
            impl<$a> pulp::WithSimd for Call<$a> {
                type Output = $out;
                #[inline(always)]
                fn with_simd<$S: pulp::Simd>(self, $simd: $S) -> $out {
                    let Self { $($arg),* } = self;
                    $body
                }
            }
            arch.dispatch(Call { $($arg),* })
        }
    };
}
pub(crate) use vectorised;

/// Replaces each value, which must not be positive, by its exponential.
#[doc(hidden)]
pub fn exp_in_place(values: &mut [f64]) {
    vectorised! {
        fn exp<'a, S>(simd, values: &'a mut [f64]) -> () {
            let whole = values.len() - values.len() % Pack::<S, 2>::LEN;
            for at in (0..whole).step_by(Pack::<S, 2>::LEN) {
                Pack::<S, 2>::load(simd, values, at).exp().store(values, at);
            }
            values[whole..].iter_mut().for_each(|value| *value = value.exp());
        }
    }
    exp(VectorWidth::default().0, values);
}
