//! Numbers that write CUDA source instead of computing, so that each formula stays written once.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::ops::{Add, Div, Mul, Sub};

use crate::simd::Real;

/// The statements of a device function, in order.
#[derive(Default)]
pub(super) struct Trace {
    statements: RefCell<Vec<String>>,
    /// The function reads these from an array, so that new parameters need no new compilation.
    pub constants: RefCell<Vec<f64>>,
}

impl Trace {
    pub fn state(&self, statement: impl Display) {
        self.statements.borrow_mut().push(format!("  {statement};\n"));
    }

    /// Gives an expression a name.
    pub fn define(&self, expression: impl Display) -> Symbol<'_> {
        let number = self.statements.borrow().len();
        let symbol = Symbol { trace: self, number: Some(number) };
        self.state(format_args!("const real {symbol} = {expression}"));
        symbol
    }

    /// Appends to the constants, and returns the place of the first.
    pub fn store(&self, values: &[f64]) -> usize {
        let mut constants = self.constants.borrow_mut();
        constants.extend(values);
        constants.len() - values.len()
    }

    pub fn body(&self) -> String {
        self.statements.borrow().concat()
    }
}

/// A variable of a [`Trace`].
#[derive(Clone, Copy)]
pub(super) struct Symbol<'t> {
    pub trace: &'t Trace,
    /// That of the statement which defines it. Zero has none.
    number: Option<usize>,
}

impl Display for Symbol<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            Some(number) => write!(f, "t{number}"),
            None => f.write_str("real(0)"),
        }
    }
}

macro_rules! operator {
    ($($trait:ident $method:ident $sign:literal),*) => {$(
        impl $trait for Symbol<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.trace.define(format_args!("{self} {} {other}", $sign))
            }
        }
    )*};
}
operator!(Add add '+', Mul mul '*', Div div '/');

impl Sub for Symbol<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        match self.number {
            Some(_) => self.trace.define(format_args!("{self} - {other}")),
            // A negation is free, and the compiler may not turn a subtraction into one.
            None => self.trace.define(format_args!("-{other}")),
        }
    }
}

impl Real for Symbol<'_> {
    fn constant(self, value: f64) -> Self {
        if value == 0.0 {
            return Self { number: None, ..self };
        }
        self.trace.define(format_args!("constants[{}]", self.trace.store(&[value])))
    }

    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.trace.define(format_args!("fma({self}, {factor}, {addend})"))
    }

    fn min(self, other: Self) -> Self {
        self.trace.define(format_args!("fmin({self}, {other})"))
    }

    fn max(self, other: Self) -> Self {
        self.trace.define(format_args!("fmax({self}, {other})"))
    }

    fn sqrt(self) -> Self {
        self.trace.define(format_args!("square_root({self})"))
    }

    fn above(self, threshold: f64, value: Self) -> Self {
        let threshold = self.constant(threshold);
        self.trace.define(format_args!("{self} > {threshold} ? {value} : real(0)"))
    }

    fn exp(self) -> Self {
        self.trace.define(format_args!("exponential({self})"))
    }

    fn ln(self) -> Self {
        self.trace.define(format_args!("log({self})"))
    }
}
