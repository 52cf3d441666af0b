//! A kernel chosen at run time.

use std::{fmt, slice};

use faer::{MatMut, MatRef};
use gp_kernels::params::{EntryMut, Walk};
use gp_kernels::*;
use gp_nn::Mlp;

use crate::deep::Deep;

/// Hands a macro every variant. The saved form numbers them in this order, so new ones go last.
macro_rules! with_variants {
    ($macro:ident) => {
        $macro! {
            Rbf(Rbf),
            Matern12(Matern12),
            Matern32(Matern32),
            Matern52(Matern52),
            RationalQuadratic(RationalQuadratic),
            PoweredExponential(PoweredExponential),
            Periodic(Periodic),
            Linear(Linear),
            Polynomial(Polynomial),
            Constant(Constant),
            White(White),
            SpectralMixture(SpectralMixture),
            Sum(Sum<Vec<AnyKernel>>),
            Product(Product<Vec<AnyKernel>>),
            Columns(Columns<AnyKernel>),
            Deep(Deep<Mlp, AnyKernel>);
            // Since format version 2.
            Categorical(Categorical),
            Matern(Matern),
            Rotated(Rotated<AnyKernel>),
            Sphere(Sphere<AnyKernel>),
            Oscillator(Oscillator),
            RandomWalk(RandomWalk),
            IntegratedRandomWalk(IntegratedRandomWalk),
            Correlated(Correlated<AnyKernel>),
            Seasonal(Seasonal)
        }
    };
}
pub(crate) use with_variants;

macro_rules! any_kernel {
    ($($($variant:ident($type:ty)),*);*) => {
        /// Any built-in kernel, or any combination of them, as one type.
        ///
        /// It parses from text, and prints back the same way. `docs/kernels.md` has the grammar.
        ///
        /// ```
        /// use gp_models::AnyKernel;
        ///
        /// let text = "rbf + periodic(period=fixed(1))[0] * matern52";
        /// assert_eq!(text.parse::<AnyKernel>()?.to_string(), text);
        /// # Ok::<(), gp_models::ParseError>(())
        /// ```
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "each variant is documented by its type")]
        pub enum AnyKernel {
            $($($variant(Box<$type>),)*)*
        }

        impl AnyKernel {
            fn inner(&self) -> &dyn Kernel {
                match self { $($(Self::$variant(kernel) => &**kernel,)*)* }
            }

            fn inner_mut(&mut self) -> &mut dyn Kernel {
                match self { $($(Self::$variant(kernel) => &mut **kernel,)*)* }
            }
        }

        $($(impl From<$type> for AnyKernel {
            fn from(kernel: $type) -> Self {
                Self::$variant(Box::new(kernel))
            }
        })*)*
    };
}

with_variants!(any_kernel);
kernel_operators!(AnyKernel);

impl FromText for AnyKernel {}

impl std::str::FromStr for AnyKernel {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::from_text(text)
    }
}

impl AnyKernel {
    /// The first deep kernel in it, if any: to read out features, or to freeze and use again.
    pub fn deep(&self) -> Option<&Deep<Mlp, Self>> {
        match self {
            Self::Deep(deep) => Some(deep),
            _ => self.children().iter().find_map(Self::deep),
        }
    }

    /// The kernels that it is made of.
    pub(crate) fn children(&self) -> &[Self] {
        match self {
            Self::Sum(sum) => &sum.0,
            Self::Product(product) => &product.0,
            Self::Columns(columns) => slice::from_ref(columns.kernel()),
            Self::Rotated(rotated) => slice::from_ref(rotated.kernel()),
            Self::Sphere(sphere) => slice::from_ref(sphere.kernel()),
            Self::Deep(deep) => slice::from_ref(&deep.base),
            Self::Correlated(correlated) => correlated.kernels(),
            _ => &[],
        }
    }

    pub(crate) fn children_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Sum(sum) => &mut sum.0,
            Self::Product(product) => &mut product.0,
            Self::Columns(columns) => slice::from_mut(columns.kernel_mut()),
            Self::Rotated(rotated) => slice::from_mut(rotated.kernel_mut()),
            Self::Sphere(sphere) => slice::from_mut(sphere.kernel_mut()),
            Self::Deep(deep) => slice::from_mut(&mut deep.base),
            Self::Correlated(correlated) => correlated.kernels_mut(),
            _ => &mut [],
        }
    }
}

impl Parameters for AnyKernel {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        self.inner().walk(walk);
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        self.inner_mut().walk_mut(visit);
    }
}

impl Kernel for AnyKernel {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        self.inner().encode(x, encoding)
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        self.inner().decode(x, encoding, leaves, gradient, inputs);
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        self.inner_mut().start(data)
    }

    fn state_space(&self, origin: &[f64]) -> Result<StateSpace, KernelError> {
        self.inner().state_space(origin)
    }

    fn longitudes(&self) -> Vec<usize> {
        self.inner().longitudes()
    }

    fn summands(&self) -> Vec<&dyn Kernel> {
        self.inner().summands()
    }

    fn reads_outputs(&self) -> bool {
        self.inner().reads_outputs()
    }

    fn repeat_term(&mut self, count: usize) -> bool {
        self.inner_mut().repeat_term(count)
    }
}

impl fmt::Display for AnyKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner().fmt(f)
    }
}
