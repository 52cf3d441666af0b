use super::Real;

/// For the few uses of a formula that take one value at a time.
impl Real for f64 {
    fn constant(self, value: f64) -> Self {
        value
    }

    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    fn min(self, other: Self) -> Self {
        f64::min(self, other)
    }

    fn max(self, other: Self) -> Self {
        f64::max(self, other)
    }

    fn sqrt(self) -> Self {
        f64::sqrt(self)
    }

    fn above(self, threshold: f64, value: Self) -> Self {
        if self > threshold { value } else { 0.0 }
    }

    fn exp(self) -> Self {
        self.above(-708.0, f64::exp(self))
    }

    fn ln(self) -> Self {
        f64::ln(self)
    }
}
