//! Several outputs that are correlated: the linear model of coregionalisation (Álvarez, Rosasco and Lawrence, 2012).

use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::algebra::has_automatic;
use super::output_covariance::{OutputCovariance, Root};
use crate::engine::Operation;
use crate::formulas::Dot;
use crate::params::{EntryMut, Walk};
use crate::state_space::{Features, OTHER_KERNEL};
use crate::{Encoding, Kernel, KernelError, Leaves, Parameters, Role, Start, StateSpace};

/// Each pair of points costs a multiplication for each output.
const MOST_OUTPUTS: usize = 256;

/// Σₜ kₜ(x, x′) Bₜ[o, o′], where the kₜ are the terms of another kernel, and each Bₜ is a learned covariance
/// between outputs. The last input column holds each point's output o, counted from 0, up to 255.
///
/// With up to six outputs each B may be any covariance. With more, it is of rank 3 plus a diagonal.
///
/// ```
/// use gp_kernels::faer::mat;
/// use gp_kernels::{Correlated, Kernel, Matern12, Matern52, Start};
///
/// let x = mat![[0.0, 0.0], [1.0, 0.0], [0.5, 1.0], [2.0, 1.0]];
/// let y = mat![[0.3], [0.9], [0.2], [-0.4]];
/// let mut kernel = Correlated::new(Matern52::ard() + Matern12::ard());
/// kernel.start(Start::new(x.as_ref(), y.col(0), 1.0, 0))?;
/// // The outputs start as independent.
/// assert_eq!(kernel.gram(x.as_ref())?[(0, 2)], 0.0);
/// # Ok::<(), gp_kernels::KernelError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correlated<K> {
    /// The given kernel, and then any copies of it.
    kernels: Vec<K>,
    rank: Option<usize>,
    /// One for each term. Empty until the data is seen.
    outputs: Vec<OutputCovariance>,
}

impl<K> Correlated<K> {
    /// Gives each term of `kernel` its own covariance between outputs.
    pub fn new(kernel: K) -> Self {
        Self { kernels: vec![kernel], rank: None, outputs: Vec::new() }
    }

    /// Makes each covariance between outputs one of this rank, plus a diagonal. At 0 they are independent.
    #[must_use]
    pub fn with_rank(self, rank: usize) -> Self {
        Self { rank: Some(rank), outputs: Vec::new(), ..self }
    }

    /// The kernel that it was given, and then any copies that a fit has added.
    pub fn kernels(&self) -> &[K] {
        &self.kernels
    }

    /// The same, to be changed.
    pub fn kernels_mut(&mut self) -> &mut [K] {
        &mut self.kernels
    }
}

impl<K: Kernel> Correlated<K> {
    fn terms(&self) -> Vec<&dyn Kernel> {
        self.kernels.iter().flat_map(|kernel| terms_of(kernel)).collect()
    }

    /// Each term with the root of its covariance between outputs.
    fn factors(&self) -> Result<Vec<(&dyn Kernel, Root)>, KernelError> {
        let terms = self.terms();
        let what = "covariances between outputs, which `start` makes";
        KernelError::check_size(what, terms.len().max(1), self.outputs.len())?;
        terms.into_iter().zip(&self.outputs).map(|(term, own)| Ok((term, own.root()?))).collect()
    }
}

fn terms_of(kernel: &dyn Kernel) -> Vec<&dyn Kernel> {
    match kernel.summands() {
        summands if summands.is_empty() => vec![kernel],
        summands => summands.into_iter().flat_map(terms_of).collect(),
    }
}

/// The inputs, and each row's output, which must be below `count`. Rounding lets an inducing point keep its output
/// through a change of units.
fn split(x: MatRef<'_, f64>, count: usize) -> Result<(MatRef<'_, f64>, Vec<usize>), KernelError> {
    KernelError::check_size("input columns, at least", x.ncols().max(2), x.ncols())?;
    let (inputs, outputs) = x.split_at_col(x.ncols() - 1);
    let output = |&value: &f64| {
        if (0.0..count as f64).contains(&value.round()) {
            return Ok(value.round() as usize);
        }
        let problem = "must be that of an output, counted from 0, and below 256";
        Err(KernelError::InvalidParameter { name: "an output's number".into(), value, problem })
    };
    Ok((inputs, outputs.col(0).iter().map(output).collect::<Result<_, _>>()?))
}

impl<K: Kernel> Parameters for Correlated<K> {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        self.kernels.iter().for_each(|kernel| kernel.walk(walk));
        self.outputs.iter().for_each(|own| own.walk(walk));
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        self.kernels.walk_mut(visit);
        self.outputs.walk_mut(visit);
    }
}

impl<K: Kernel + Clone> Kernel for Correlated<K> {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        let factors = self.factors()?;
        let products = encoding.combined(Operation::Sum, factors.len());
        for ((term, root), product) in factors.iter().zip(products) {
            let (inputs, outputs) = split(x, root.rows.nrows())?;
            let pair = product.combined(Operation::Product, 2);
            term.encode(inputs, &mut pair[0])?;
            pair[1].leaf(Dot::PLAIN, x, root.rows.ncols(), |f, i, _| root.rows[(outputs[i], f)])?;
        }
        Ok(())
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        mut inputs: Option<MatMut<'_, f64>>,
    ) {
        const ENCODED: &str = "these points were encoded";
        let factors = self.factors().expect(ENCODED);
        let (mut by_terms, mut by_outputs) = gradient.split_at_mut(self.kernels.parameter_count());
        let products = encoding.combined(Operation::Sum, factors.len());
        for ((term, root), product) in factors.iter().zip(products) {
            let (x, outputs) = split(x, root.rows.nrows()).expect(ENCODED);
            let pair = product.combined(Operation::Product, 2);
            let by_term = by_terms.split_off_mut(..term.parameter_count()).expect(ENCODED);
            let by_inputs = inputs.as_mut().map(|own| own.as_mut().subcols_mut(0, x.ncols()));
            term.decode(x, &mut pair[0], leaves, by_term, by_inputs);

            let by_own = by_outputs.split_off_mut(..root.slopes.len()).expect(ENCODED);
            let by_rows = root.gather(&outputs, |i, f| leaves.feature(&pair[1], f, i));
            by_own.iter_mut().zip(root.pull_back(&by_rows)).for_each(|(sum, own)| *sum += own);
        }
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        let (inputs, outputs) = split(data.x, MOST_OUTPUTS)?;
        let count = outputs.into_iter().max().map_or(1, |last| last + 1);
        let mut shared = data.on(inputs);
        shared.variance /= self.kernels.len() as f64;
        self.kernels.iter_mut().try_for_each(|kernel| kernel.start(shared.clone()))?;
        self.outputs.resize(self.terms().len(), OutputCovariance::new(count, self.rank));
        self.outputs.iter_mut().try_for_each(|own| own.start(count))
    }

    fn state_space(&self, origin: &[f64]) -> Result<StateSpace, KernelError> {
        let (_, inputs) = origin.split_last().ok_or(OTHER_KERNEL)?;
        let mut before_term = 0;
        let mut before_root = self.kernels.parameter_count();
        let mut whole: Option<StateSpace> = None;
        for (term, root) in self.factors()? {
            let own = term.state_space(inputs)?.after(before_term);
            let count = root.slopes.len();
            let outputs = StateSpace::new(None, Features::outputs(inputs.len(), root))?;
            let product = own.times(outputs.after(before_root))?;
            whole = Some(match whole {
                Some(earlier) => earlier.plus(product)?,
                None => product,
            });
            before_term += term.parameter_count();
            before_root += count;
        }
        whole.ok_or(OTHER_KERNEL)
    }

    fn longitudes(&self) -> Vec<usize> {
        self.kernels.iter().flat_map(Kernel::longitudes).collect()
    }

    fn reads_outputs(&self) -> bool {
        true
    }

    fn repeat_term(&mut self, count: usize) -> bool {
        let is_open = matches!(self.terms()[..], [only] if has_automatic(only, Role::Lengthscale));
        if is_open {
            self.kernels.resize(count, self.kernels[0].clone());
            self.outputs.clear();
        }
        is_open
    }
}

impl<K: Kernel> fmt::Display for Correlated<K> {
    /// The text of its terms alone.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kernels.iter().map(K::to_string).collect::<Vec<_>>().join(" + "))
    }
}
