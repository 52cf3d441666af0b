//! Sums and products of kernels.

use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::text::operand;
use crate::engine::Operation;
use crate::params::{Entry, EntryMut, Walk};
use crate::state_space::OTHER_KERNEL;
use crate::{
    Encoding, Kernel, KernelError, Leaves, Parameters, Role, Start, StateSpace, parameters,
};

/// The operands of a [`Sum`] or a [`Product`]: a pair of kernels, or a `Vec` of them.
pub trait Parts: Parameters + Send + Sync {
    /// Each operand.
    fn parts(&self) -> Vec<&dyn Kernel>;

    /// Each operand, to be changed.
    fn parts_mut(&mut self) -> Vec<&mut dyn Kernel>;
}

parameters!([A: Kernel, B: Kernel] (A, B) { ..0, ..1 });

impl<A: Kernel, B: Kernel> Parts for (A, B) {
    fn parts(&self) -> Vec<&dyn Kernel> {
        vec![&self.0, &self.1]
    }

    fn parts_mut(&mut self) -> Vec<&mut dyn Kernel> {
        vec![&mut self.0, &mut self.1]
    }
}

impl<K: Kernel> Parts for Vec<K> {
    fn parts(&self) -> Vec<&dyn Kernel> {
        self.iter().map(|kernel| kernel as _).collect()
    }

    fn parts_mut(&mut self) -> Vec<&mut dyn Kernel> {
        self.iter_mut().map(|kernel| kernel as _).collect()
    }
}

fn encode(
    operation: Operation,
    parts: &[&dyn Kernel],
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    KernelError::check_size("kernels to combine, at least", parts.len().max(1), parts.len())?;
    parts
        .iter()
        .zip(encoding.combined(operation, parts.len()))
        .try_for_each(|(part, child)| part.encode(x, child))
}

fn start(
    operation: Operation,
    parts: Vec<&mut dyn Kernel>,
    data: Start<'_>,
) -> Result<(), KernelError> {
    let count = parts.len() as f64;
    // A kernel of the user's own may have a variance without saying so.
    let open = |role: Role| parts.iter().position(|part| has_automatic(&**part, role));
    let carrier = open(Role::Variance).or_else(|| open(Role::Other));
    parts.into_iter().enumerate().try_for_each(|(index, part)| {
        let mut data = data.clone();
        // Terms share the variance. In a product, the first factor that is free to carries it.
        data.variance = match operation {
            Operation::Sum => data.variance / count,
            Operation::Product => {
                if Some(index) == carrier {
                    data.variance
                } else {
                    1.0
                }
            }
        };
        part.start(data)
    })
}

fn state_space(
    operation: Operation,
    parts: &[&dyn Kernel],
    origin: &[f64],
) -> Result<StateSpace, KernelError> {
    let (first, rest) = parts.split_first().ok_or(OTHER_KERNEL)?;
    let mut whole = first.state_space(origin)?;
    let mut earlier = first.parameter_count();
    for part in rest {
        let own = part.state_space(origin)?.after(earlier);
        whole = if operation == Operation::Sum { whole.plus(own)? } else { whole.times(own)? };
        earlier += part.parameter_count();
    }
    Ok(if operation == Operation::Sum { whole } else { whole.into_one_term() })
}

pub(super) fn has_automatic(kernel: &dyn Kernel, role: Role) -> bool {
    let mut found = false;
    Walk::roles(kernel, |own, entry| {
        found |= own == role && matches!(entry, Entry::Param(param) if param.is_automatic());
    });
    found
}

macro_rules! combination {
    ($(#[$doc:meta])* $name:ident, $sign:literal, $looser:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name<P>(pub P);

        impl<P: Parts> Parameters for $name<P> {
            fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
                self.0.parts().into_iter().for_each(|part| part.walk(walk));
            }

            fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
                self.0.walk_mut(visit);
            }
        }

        impl<P: Parts> Kernel for $name<P> {
            fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
                encode(Operation::$name, &self.0.parts(), x, encoding)
            }

            fn decode(
                &self,
                x: MatRef<'_, f64>,
                encoding: &mut Encoding,
                leaves: Leaves<'_>,
                mut gradient: &mut [f64],
                mut inputs: Option<MatMut<'_, f64>>,
            ) {
                let parts = self.0.parts();
                for (part, child) in parts.iter().zip(encoding.combined(Operation::$name, parts.len())) {
                    let own;
                    (own, gradient) = gradient.split_at_mut(part.parameter_count());
                    part.decode(x, child, leaves, own, inputs.as_mut().map(|inputs| inputs.as_mut()));
                }
            }

            fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
                start(Operation::$name, self.0.parts_mut(), data)
            }

            fn state_space(&self, origin: &[f64]) -> Result<StateSpace, KernelError> {
                state_space(Operation::$name, &self.0.parts(), origin)
            }

            fn longitudes(&self) -> Vec<usize> {
                self.0.parts().into_iter().flat_map(Kernel::longitudes).collect()
            }

            fn summands(&self) -> Vec<&dyn Kernel> {
                if Operation::$name == Operation::Sum { self.0.parts() } else { Vec::new() }
            }
        }

        impl<P: Parts> fmt::Display for $name<P> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let operands: Vec<String> = self.0.parts().into_iter().map(|part| operand(part, $looser)).collect();
                f.write_str(&operands.join($sign))
            }
        }

        crate::kernel_operators!([P: Parts] $name<P>);
    };
}

combination! {
    /// k₁ + k₂ + …, for a function that is a sum of independent parts. Made by `+`.
    ///
    /// ```
    /// use gp_kernels::{Kernel, Matern52, Periodic, Rbf};
    ///
    /// let kernel = Rbf::ard() + Periodic::new().with_period(1.0).on([0]) * Matern52::ard();
    /// assert_eq!(kernel.to_string(), "rbf + periodic(period=1)[0] * matern52");
    /// ```
    Sum, " + ", &[]
}
combination! {
    /// k₁ · k₂ · …, under which points are alike only if every factor says so. Made by `*`.
    Product, " * ", &['+']
}

/// Gives a kernel type `+` and `*`. Generics go first, in brackets.
#[macro_export]
macro_rules! kernel_operators {
    ([$($generics:tt)*] $type:ty) => {
        impl<Other: $crate::Kernel, $($generics)*> std::ops::Add<Other> for $type {
            type Output = $crate::Sum<(Self, Other)>;

            fn add(self, other: Other) -> Self::Output {
                $crate::Sum((self, other))
            }
        }

        impl<Other: $crate::Kernel, $($generics)*> std::ops::Mul<Other> for $type {
            type Output = $crate::Product<(Self, Other)>;

            fn mul(self, other: Other) -> Self::Output {
                $crate::Product((self, other))
            }
        }
    };
    ($type:ty) => {
        $crate::kernel_operators!([] $type);
    };
}
