use gp_kernels::Kernel;

use crate::likelihood::Likelihood;

/// Marks a model whose targets are its function plus the Gaussian [`Noise`](crate::Noise) that it
/// holds. Its posterior has a closed form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GaussianNoise;

/// How a model's targets depend on its latent function: by [`GaussianNoise`], or by any
/// [`Likelihood`]. It serves code that takes both; there is no need to implement it.
pub trait Observed: AsLikelihood {
    /// What a [`Prediction`](crate::Prediction) keeps of it.
    type Borrowed<'a>: AsLikelihood + Copy
    where
        Self: 'a;

    #[doc(hidden)]
    fn borrowed(&self) -> Self::Borrowed<'_>;

    #[doc(hidden)]
    fn as_likelihood_mut(&mut self) -> Option<&mut dyn Likelihood>;
}

/// It cannot be named outside this crate, which seals [`Observed`].
pub trait AsLikelihood: Send + Sync {
    fn as_likelihood(&self) -> Option<&dyn Likelihood>;
}

impl AsLikelihood for GaussianNoise {
    fn as_likelihood(&self) -> Option<&dyn Likelihood> {
        None
    }
}

impl<L: Likelihood> AsLikelihood for L {
    fn as_likelihood(&self) -> Option<&dyn Likelihood> {
        Some(self)
    }
}

impl AsLikelihood for &dyn Likelihood {
    fn as_likelihood(&self) -> Option<&dyn Likelihood> {
        Some(*self)
    }
}

impl Observed for GaussianNoise {
    type Borrowed<'a> = Self;

    fn borrowed(&self) -> Self {
        Self
    }

    fn as_likelihood_mut(&mut self) -> Option<&mut dyn Likelihood> {
        None
    }
}

impl<L: Likelihood> Observed for L {
    type Borrowed<'a>
        = &'a dyn Likelihood
    where
        L: 'a;

    fn borrowed(&self) -> &dyn Likelihood {
        self
    }

    fn as_likelihood_mut(&mut self) -> Option<&mut dyn Likelihood> {
        Some(self)
    }
}

/// The two parts of a model whose types are the user's.
pub(crate) trait Components: Send + Sync {
    fn kernel(&self) -> &dyn Kernel;
    fn likelihood(&self) -> Option<&dyn Likelihood>;
    fn both_mut(&mut self) -> (&mut dyn Kernel, Option<&mut dyn Likelihood>);
}

impl<K: Kernel, L: Observed> Components for (K, L) {
    fn kernel(&self) -> &dyn Kernel {
        &self.0
    }

    fn likelihood(&self) -> Option<&dyn Likelihood> {
        self.1.as_likelihood()
    }

    fn both_mut(&mut self) -> (&mut dyn Kernel, Option<&mut dyn Likelihood>) {
        (&mut self.0, self.1.as_likelihood_mut())
    }
}
