use gp_kernels::Parameters;
use gp_kernels::params::{EntryMut, Walk};
use serde::{Deserialize, Serialize};

use super::{
    AtSize, Bernoulli, Binomial, Exposed, Gamma, Gaussian, Latent, LatentSlopes, Likelihood,
    NegativeBinomial, Poisson, Softmax, StudentT,
};

/// Any built-in likelihood, chosen at run time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is documented by its type")]
pub enum AnyLikelihood {
    Gaussian(Gaussian),
    Bernoulli(Bernoulli),
    Softmax(Softmax),
    Poisson(Poisson),
    StudentT(StudentT),
    NegativeBinomial(NegativeBinomial),
    Gamma(Gamma),
    Binomial(Binomial),
    Exposed(Box<Exposed<Self>>),
}

/// Writes each method as a call to the same method of whichever likelihood is inside.
macro_rules! forward {
    ($trait:ident: $(fn $method:ident$(<$a:lifetime>)?($self:ident: $receiver:ty $(, $arg:ident: $type:ty)*) $(-> $out:ty)?;)*) => {
        impl $trait for AnyLikelihood {$(
            fn $method$(<$a>)?($self: $receiver $(, $arg: $type)*) $(-> $out)? {
                match $self {
                    Self::Gaussian(inner) => $trait::$method(inner $(, $arg)*),
                    Self::Bernoulli(inner) => $trait::$method(inner $(, $arg)*),
                    Self::Softmax(inner) => $trait::$method(inner $(, $arg)*),
                    Self::Poisson(inner) => $trait::$method(inner $(, $arg)*),
                    Self::StudentT(inner) => $trait::$method(inner $(, $arg)*),
                    Self::NegativeBinomial(inner) => $trait::$method(inner $(, $arg)*),
                    Self::Gamma(inner) => $trait::$method(inner $(, $arg)*),
                    Self::Binomial(inner) => $trait::$method(inner $(, $arg)*),
                    Self::Exposed(inner) => inner.$method($($arg),*),
                }
            }
        )*}
    };
}

forward! { Parameters:
    fn walk<'a>(self: &'a Self, walk: &mut Walk<'a, '_>);
    fn walk_mut<'a>(self: &'a mut Self, visit: &mut dyn FnMut(EntryMut<'a>));
}

forward! { Likelihood:
    fn name(self: &Self) -> &str;
    fn latents(self: &Self) -> usize;
    fn is_discrete(self: &Self) -> bool;
    fn is_heavy_tailed(self: &Self) -> bool;
    fn has_sizes(self: &Self) -> bool;
    fn at_size(self: &Self, size: f64) -> AtSize<'_>;
    fn classes(self: &Self) -> Option<usize>;
    fn check(self: &Self, y: f64) -> Result<(), &'static str>;
    fn start(self: &mut Self, y: &[f64]);
    fn expect_outliers(self: &mut Self, share: f64);
    fn guess(self: &Self, y: &[f64], latent: usize) -> Vec<f64>;
    fn expected_log_density(self: &Self, y: f64, f: Latent<'_>, slopes: LatentSlopes<'_>) -> f64;
    fn log_predictive(self: &Self, y: f64, f: Latent<'_>) -> f64;
    fn probabilities(self: &Self, f: Latent<'_>) -> Option<Vec<f64>>;
    fn moments(self: &Self, f: Latent<'_>) -> Option<(f64, f64)>;
    fn predictive_cdf(self: &Self, y: f64, f: Latent<'_>) -> Option<f64>;
    fn response(self: &Self, f: f64) -> Option<f64>;
}
