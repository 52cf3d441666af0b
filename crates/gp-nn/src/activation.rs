use serde::{Deserialize, Serialize};

/// The function applied after every layer but the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activation {
    /// max(x, 0), with slope 0 at 0.
    Relu,
    /// tanh x
    Tanh,
    /// ½ x (1 + tanh(√(2/π) (x + 0.044715 x³))), the form that JAX uses by default.
    Gelu,
}

impl Activation {
    /// Adds `bias` to each value, applies the function in place, and writes its slope there.
    pub(crate) fn apply(self, values: &mut [f64], bias: f64, slopes: &mut [f64]) {
        #[inline(always)]
        fn each(values: &mut [f64], bias: f64, slopes: &mut [f64], activation: Activation) {
            for (value, slope) in values.iter_mut().zip(slopes) {
                (*value, *slope) = activation.at(*value + bias);
            }
        }
        struct Call<'a>(&'a mut [f64], f64, &'a mut [f64], Activation);
        impl pulp::WithSimd for Call<'_> {
            type Output = ();
            #[inline(always)]
            fn with_simd<S: pulp::Simd>(self, _: S) {
                // A loop for each function, so that each is free of branches and can be vectorised.
                match self.3 {
                    Activation::Relu => each(self.0, self.1, self.2, Activation::Relu),
                    Activation::Tanh => each(self.0, self.1, self.2, Activation::Tanh),
                    Activation::Gelu => each(self.0, self.1, self.2, Activation::Gelu),
                }
            }
        }
        pulp::Arch::new().dispatch(Call(values, bias, slopes, self));
    }

    #[inline(always)]
    fn at(self, x: f64) -> (f64, f64) {
        const CUBIC: f64 = 0.044_715;
        const GAIN: f64 = 0.797_884_560_802_865_4;
        match self {
            Self::Relu => {
                if x <= 0.0 {
                    (0.0, 0.0)
                } else {
                    (x, 1.0)
                }
            }
            Self::Tanh => {
                let t = tanh(x);
                (t, 1.0 - t * t)
            }
            Self::Gelu => {
                // Past ±8 the gate is exactly open or shut, whatever tanh's last bit says.
                let near = x.clamp(-8.0, 8.0);
                let t = if x == near {
                    tanh(GAIN * near * (1.0 + CUBIC * near * near))
                } else {
                    x.signum()
                };
                let gate = 0.5 + 0.5 * t;
                (
                    x * gate,
                    gate + 0.5 * near * (1.0 - t * t) * GAIN * (1.0 + 3.0 * CUBIC * near * near),
                )
            }
        }
    }
}

/// tanh from arithmetic alone, which the compiler vectorises; a call into libm it cannot.
///
/// A convergent of Lambert's continued fraction gives tanh(x/16) as p/q, and
/// tanh 2a = 2 tanh a / (1 + tanh² a) is applied four times before the one division.
#[inline(always)]
fn tanh(x: f64) -> f64 {
    let a = x.clamp(-20.0, 20.0) / 16.0;
    let s = a * a;
    let mut p = a * (2_027_025.0 + s * (270_270.0 + s * (6_930.0 + s * 36.0)));
    let mut q = 2_027_025.0 + s * (945_945.0 + s * (51_975.0 + s * (630.0 + s)));
    for _ in 0..4 {
        (p, q) = (2.0 * p * q, p * p + q * q);
    }
    p / q
}

#[cfg(test)]
mod tests {
    #[test]
    fn tanh_matches_the_standard_library() {
        let dense = (-30_000..30_000).map(|i| f64::from(i) / 997.0);
        for x in dense.chain([0.0, 1e-300, -1e-9, 1e300, f64::NEG_INFINITY]) {
            assert!((super::tanh(x) - x.tanh()).abs() <= 2e-15 * x.tanh().abs(), "at {x}");
        }
    }
}
