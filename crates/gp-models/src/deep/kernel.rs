use std::fmt;

use faer::{ColRef, Mat, MatMut, MatRef};
use gp_kernels::params::{Entry, EntryMut, Walk};
use gp_kernels::{
    Encoding, Kernel, KernelError, Leaves, Parameters, Role, Start, kernel_operators,
    mean_and_spread,
};
use gp_linalg::rows::zeroed;
use serde::{Deserialize, Serialize};

use super::feature_map::{FeatureMap, check_inputs};
use crate::data::AsMatrix;
use crate::error::GpError;

/// The deep kernel k(g(x), g(x′)) of Wilson et al. (2016): a base kernel k on the features of a
/// map g, such as an [`Mlp`](gp_nn::Mlp). Both are trained together.
///
/// It is a kernel like any other. Its inputs are standardised by a frozen first layer, which is set
/// from the training data.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<f64> = (0..60).map(f64::from).collect();
/// let y: Vec<f64> = x.iter().map(|&x| if x < 30.0 { 0.0 } else { 1.0 }).collect();
/// let network = Mlp::new(&[1, 16, 2], Activation::Tanh, &mut Xoshiro256PlusPlus::seed_from_u64(0))?;
/// let fit = Gp::new(Deep::new(network, Matern52::ard())).fit_with(&x, &y, Adam::new(0.02).steps(200))?;
/// assert!((fit.predict([32.5])?.mean[0] - 1.0).abs() < 0.05);
/// # Ok::<(), GpError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deep<F, K> {
    pub(crate) map: F,
    pub(crate) base: K,
    standardises: bool,
    /// Each column's mean, then each column's inverse standard deviation. Empty until the data is seen.
    standardiser: Vec<f64>,
    frozen: bool,
}

kernel_operators!([F: FeatureMap, K: Kernel] Deep<F, K>);

/// What an encoding keeps for its decoding.
struct Pass<T> {
    inputs: Mat<f64>,
    features: Mat<f64>,
    by_inputs: Mat<f64>,
    by_features: Mat<f64>,
    tape: T,
}

impl<T: Default> Default for Pass<T> {
    fn default() -> Self {
        Self {
            inputs: Mat::new(),
            features: Mat::new(),
            by_inputs: Mat::new(),
            by_features: Mat::new(),
            tape: T::default(),
        }
    }
}

impl<F: FeatureMap, K: Kernel> Deep<F, K> {
    /// `base` on the features of `map`.
    pub fn new(map: F, base: K) -> Self {
        Self { map, base, standardises: true, standardiser: Vec::new(), frozen: false }
    }

    /// Feeds the map the inputs as they are.
    #[must_use]
    pub fn on_raw_inputs(self) -> Self {
        Self { standardises: false, standardiser: Vec::new(), ..self }
    }

    /// Keeps the map's weights as they are, so that training moves only the base kernel. A map that
    /// was trained elsewhere on raw inputs also needs [`Self::on_raw_inputs`].
    #[must_use]
    pub fn freeze(self) -> Self {
        Self { frozen: true, ..self }
    }

    /// The feature map. It expects standardised inputs; [`Self::features`] takes raw ones.
    pub fn map(&self) -> &F {
        &self.map
    }

    /// The base kernel.
    pub fn base(&self) -> &K {
        &self.base
    }

    /// What the base kernel sees of each row of `x`.
    pub fn features(&self, x: impl AsMatrix) -> Result<Mat<f64>, GpError> {
        let mut pass = Pass::default();
        KernelError::check_finite("x", x.as_matrix())?;
        self.forward(x.as_matrix(), &mut pass)?;
        Ok(pass.features)
    }

    /// For a map that has started: what it is given for each row of `x`.
    pub(crate) fn inputs(&self, x: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(x.nrows(), x.ncols(), |i, k| {
            (x[(i, k)] - self.standard(k).0) * self.standard(k).1
        })
    }

    /// Sets the first layer from these inputs, which it then leaves with this standard deviation.
    pub(crate) fn standardise(&mut self, x: MatRef<'_, f64>, spread: f64) {
        let stds = Start::new(x, ColRef::from_slice(&[]), 1.0, 0).spreads();
        let means: Vec<f64> =
            x.col_iter().zip(&stds).map(|(column, &std)| centre(column, std)).collect();
        // A constant column is dropped: nothing could be learned about its weights.
        let factors = stds.into_iter().map(|std| if std > 0.0 { spread / std } else { 0.0 });
        self.standardiser = means.into_iter().chain(factors).collect();
    }

    /// The shift and the factor that standardise a column.
    fn standard(&self, column: usize) -> (f64, f64) {
        let (shifts, factors) = self.standardiser.split_at(self.standardiser.len() / 2);
        shifts.get(column).map_or((0.0, 1.0), |&shift| (shift, factors[column]))
    }

    fn forward(&self, x: MatRef<'_, f64>, pass: &mut Pass<F::Tape>) -> Result<(), KernelError> {
        check_inputs(&self.map, x)?;
        if !self.standardiser.is_empty() {
            KernelError::check_size(
                "entries of the standardising layer",
                2 * x.ncols(),
                self.standardiser.len(),
            )?;
        }
        zeroed(&mut pass.inputs, x.shape());
        for (k, column) in x.col_iter().enumerate() {
            let (shift, factor) = self.standard(k);
            pass.inputs
                .col_as_slice_mut(k)
                .iter_mut()
                .zip(column.iter())
                .for_each(|(to, x)| *to = (x - shift) * factor);
        }
        zeroed(&mut pass.features, (x.nrows(), self.map.shape().1));
        self.map.forward(pass.inputs.as_ref(), &mut pass.tape, pass.features.as_mut());
        KernelError::check_finite("the feature map's output", pass.features.as_ref())
    }
}

impl<F: FeatureMap, K: Kernel> Parameters for Deep<F, K> {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        walk.scope("deep", |walk| {
            let weights = self.map.weights();
            let mut done = 0;
            let mut block = |name: &str, decays: bool, values: &'a [f64]| {
                let entry = Entry::Block { values, fixed: self.frozen, decays };
                if !values.is_empty() {
                    walk.role(Role::Weight, |walk| walk.scope(name, |walk| walk.entry(entry)));
                }
            };
            for biases in self.map.biases() {
                block("weights", true, &weights[done..biases.start]);
                done = biases.end;
                block("biases", false, &weights[biases]);
            }
            block("weights", true, &weights[done..]);
            self.base.walk(walk);
        });
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        visit(EntryMut::Block { values: self.map.weights_mut(), fixed: self.frozen });
        self.base.walk_mut(visit);
    }
}

impl<F: FeatureMap, K: Kernel> Kernel for Deep<F, K> {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        let standardiser: Vec<u64> =
            self.standardiser.iter().map(|entry| entry.to_bits()).collect();
        encoding.identify((std::any::type_name::<F>(), self.map.settings(), standardiser));
        let (pass, inner) = encoding.wrapper::<Pass<F::Tape>>();
        self.forward(x, pass)?;
        self.base.encode(pass.features.as_ref(), inner)
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        let (pass, inner) = encoding.wrapper::<Pass<F::Tape>>();
        let (by_map, by_base) = gradient.split_at_mut(self.map.weights().len());
        zeroed(&mut pass.by_features, pass.features.shape());
        self.base.decode(
            pass.features.as_ref(),
            inner,
            leaves,
            by_base,
            Some(pass.by_features.as_mut()),
        );

        let by_inputs = inputs.is_some().then(|| {
            zeroed(&mut pass.by_inputs, x.shape());
            pass.by_inputs.as_mut()
        });
        self.map.pullback(
            pass.inputs.as_ref(),
            &mut pass.tape,
            pass.by_features.as_ref(),
            by_map,
            by_inputs,
        );
        for (k, mut column) in inputs.into_iter().flat_map(MatMut::col_iter_mut).enumerate() {
            column += self.standard(k).1 * pass.by_inputs.col(k);
        }
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        check_inputs(&self.map, data.x)?;
        if self.standardises && self.standardiser.is_empty() {
            self.standardise(data.x, 1.0);
        }
        let mut pass = Pass::default();
        self.forward(data.x, &mut pass)?;
        self.base.start(data.on(pass.features.as_ref()))
    }
}

impl<F: FeatureMap, K: Kernel> fmt::Display for Deep<F, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "deep({})", self.base)
    }
}

/// The column's mean, unless a few far values make its standard deviation more than this `spread`.
fn centre(column: ColRef<'_, f64>, spread: f64) -> f64 {
    let (mean, std) = mean_and_spread(column);
    if std <= spread {
        return mean;
    }
    let mut values: Vec<f64> = column.iter().copied().collect();
    *values.select_nth_unstable_by(column.nrows() / 2, f64::total_cmp).1
}
