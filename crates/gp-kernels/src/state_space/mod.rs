//! Kernels on one time column as linear state-space models (Hartikainen and Särkkä, 2010).
//!
//! Such a kernel is a sum of components g(t, t′) · φ(x)ᵀφ(x′), where g is a Markov `process` in time and φ are
//! a few `features` of the input. The state holds one copy of the process for each feature, and the features
//! are the loadings h. Products multiply the processes and the features, each by a Kronecker product.

mod component;
mod features;
mod harmonics;
mod matern;
mod motion;
mod oscillator;
mod process;
mod walk;

use component::Component;
use faer::{Mat, MatRef};
pub(crate) use features::{Features, Slope};
pub(crate) use harmonics::Harmonics;
pub(crate) use process::Process;

use crate::KernelError;

/// Past this, a row costs more than it does by Cholesky on several thousand rows.
const MOST_STATES: usize = 256;

/// The reasons for having no form.
pub(crate) const OTHER_KERNEL: KernelError = KernelError::NoStateSpace(
    "it may hold only matern12, matern32, matern52, oscillator, random_walk, integrated_random_walk, periodic, seasonal, linear, constant and white",
);
const SEVERAL_TIMES: KernelError = KernelError::NoStateSpace(
    "its Matérn, oscillator and walk terms must all read the same one column; pick it, as in `matern52[0]`",
);
const WALK_IN_PRODUCT: KernelError = KernelError::NoStateSpace(
    "a random walk may be multiplied only by periodic, seasonal, linear and constant kernels",
);
const TOO_LARGE: KernelError = KernelError::NoStateSpace(
    "its state would have over 256 coordinates; a product multiplies them, and a periodic kernel needs more as its lengthscale shrinks",
);

/// A parameter's value, and its place in the gradient.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    pub value: f64,
    pub index: usize,
}

/// A kernel as a state that moves in time. Made by [`Kernel::state_space`](crate::Kernel::state_space).
///
/// Between two times the state moves as x′ = A x + N(0, Q), and the function's value is hᵀx. The state is
/// made of independent [blocks](Self::blocks), so A and Q are given block by block, each row after row, and h
/// has an entry for each copy in each block. That is the layout of `gp_linalg::state_space`.
///
/// The form is exact, except that a periodic kernel is a Fourier series, cut off below 10⁻¹⁴ of its variance.
///
/// ```
/// use gp_kernels::{Kernel, Matern12};
///
/// let kernel = Matern12::ard().with_lengthscale(2.0).with_variance(9.0);
/// let form = kernel.state_space(&[0.0])?;
/// let [transitions, disturbances] = form.motion(&[1.0], &[4.0]);
/// assert!((transitions[(0, 0)] - (-1.5f64).exp()).abs() < 1e-15);
/// assert!((disturbances[(0, 0)] - (1.0 - (-3.0f64).exp())).abs() < 1e-15);
/// assert_eq!(form.loadings(gp_kernels::faer::mat![[4.0]].as_ref())[(0, 0)], 3.0);
/// # Ok::<(), gp_kernels::KernelError>(())
/// ```
#[derive(Clone, Debug)]
pub struct StateSpace {
    components: Vec<Component>,
    time: Option<usize>,
}

impl StateSpace {
    /// One component, whose process moves along the first column.
    pub(crate) fn new(process: Option<Process>, features: Features) -> Result<Self, KernelError> {
        let time = process.as_ref().filter(|process| process.reads_time()).map(|_| 0);
        let component =
            Component { term: 0, processes: Vec::from_iter(process), features: vec![features] };
        Self { components: vec![component], time }.if_small()
    }

    /// A process with this variance, on an input that has one column.
    pub(crate) fn of_process(
        process: Process,
        variance: Number,
        columns: usize,
    ) -> Result<Self, KernelError> {
        if columns == 1 {
            Self::new(Some(process), Features::Scale(variance))
        } else {
            Err(SEVERAL_TIMES)
        }
    }

    /// The same, where its parameters come after this many others.
    pub(crate) fn after(mut self, parameters: usize) -> Self {
        let numbers = self.components.iter_mut().flat_map(Component::numbers);
        numbers.for_each(|number| number.index += parameters);
        self
    }

    /// The same as one term, on these columns of a wider input.
    pub(crate) fn on(mut self, columns: &[usize]) -> Self {
        self.time = self.time.map(|time| columns[time]);
        for component in &mut self.components {
            let own = component.features.iter_mut().flat_map(Features::columns);
            own.for_each(|column| *column = columns[*column]);
        }
        self.into_one_term()
    }

    pub(crate) fn into_one_term(mut self) -> Self {
        self.components.iter_mut().for_each(|component| component.term = 0);
        self
    }

    pub(crate) fn plus(mut self, other: Self) -> Result<Self, KernelError> {
        self.time = self.time_with(&other)?;
        let terms = self.components.last().map_or(0, |last| last.term + 1);
        let later = other.components.into_iter();
        self.components.extend(later.map(|own| Component { term: terms + own.term, ..own }));
        self.if_small()
    }

    pub(crate) fn times(self, other: Self) -> Result<Self, KernelError> {
        if self.size() * other.size() > MOST_STATES {
            return Err(TOO_LARGE);
        }
        let with_each =
            |own| other.components.iter().map(move |other| Component::times(own, other));
        let components = self
            .components
            .iter()
            .flat_map(with_each)
            .collect::<Option<_>>()
            .ok_or(WALK_IN_PRODUCT)?;
        Ok(Self { components, time: self.time_with(&other)? })
    }

    /// The time column of both, unless they disagree.
    fn time_with(&self, other: &Self) -> Result<Option<usize>, KernelError> {
        let is_clash = self.time.zip(other.time).is_some_and(|(own, other)| own != other);
        if is_clash { Err(SEVERAL_TIMES) } else { Ok(self.time.or(other.time)) }
    }

    fn if_small(self) -> Result<Self, KernelError> {
        if self.size() <= MOST_STATES { Ok(self) } else { Err(TOO_LARGE) }
    }

    /// How many coordinates the state has, which is at most 256.
    pub fn size(&self) -> usize {
        self.blocks().map(|(order, copies)| order * copies).sum()
    }

    /// The input column that is time. If nothing moves, any order serves, and this is the first.
    pub fn time_column(&self) -> usize {
        self.time.unwrap_or(0)
    }

    /// For each block, how many coordinates its process has, and how many copies of it there are. The
    /// first coordinate of each copy is the one that is loaded.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, usize)> {
        self.components.iter().map(|component| (component.order(), component.copies()))
    }

    /// For each entry of h, the term of the kernel's outermost sum that it belongs to.
    pub fn terms(&self) -> impl Iterator<Item = usize> {
        self.components.iter().flat_map(|own| std::iter::repeat_n(own.term, own.copies()))
    }

    /// A and Q, with a row for each step `from` one time `to` another that is no earlier. A step from −∞
    /// draws the state from its prior.
    ///
    /// # Panics
    /// If the lengths differ.
    pub fn motion(&self, from: &[f64], to: &[f64]) -> [Mat<f64>; 2] {
        assert_eq!(from.len(), to.len(), "each step needs two times");
        let motions = self.components.iter().map(|component| component.motion(from, to));
        let pairs = motions.map(|motion| (motion.transition, motion.disturbance));
        let (transitions, disturbances) = pairs.unzip();
        [transitions, disturbances].map(side_by_side)
    }

    /// The A of [`Self::motion`] alone.
    pub fn transitions(&self, from: &[f64], to: &[f64]) -> Mat<f64> {
        assert_eq!(from.len(), to.len(), "each step needs two times");
        side_by_side(self.components.iter().map(|own| own.transition(from, to)).collect())
    }

    /// h, with a row for each row of `x`.
    ///
    /// # Panics
    /// If `x` lacks a column that the kernel reads.
    pub fn loadings(&self, x: MatRef<'_, f64>) -> Mat<f64> {
        side_by_side(self.components.iter().map(|own| features::values(&own.features, x)).collect())
    }

    /// Adds to `gradient`, in the full layout of the kernel's parameters, what derivatives by A, Q and h imply.
    /// The steps lead `from` these times `to` those of the rows of `x`.
    ///
    /// # Panics
    /// If a size differs from those of [`Self::motion`] and [`Self::loadings`].
    pub fn pull_back(
        &self,
        [from, to]: [&[f64]; 2],
        x: MatRef<'_, f64>,
        derivatives: [&Mat<f64>; 3],
        gradient: &mut [f64],
    ) {
        for (component, [by_transition, by_disturbance, by_loading]) in self.share(derivatives) {
            component.pull_back_motion([from, to], [by_transition, by_disturbance], gradient);
            features::pull_back(&component.features, x, by_loading, &mut |at, slopes| {
                if let features::By::Parameter(index) = at {
                    gradient[index] += slopes.sum();
                }
            });
        }
    }

    /// The gradient by each row of `x`, from derivatives by its h, and by the A and Q of a step of no length
    /// at its time.
    ///
    /// # Panics
    /// As [`Self::pull_back`] does.
    pub fn input_gradients(&self, x: MatRef<'_, f64>, derivatives: [&Mat<f64>; 3]) -> Mat<f64> {
        let mut gradients = Mat::zeros(x.nrows(), x.ncols());
        let times: Vec<f64> = x.col(self.time_column()).iter().copied().collect();
        for (component, [by_transition, by_disturbance, by_loading]) in self.share(derivatives) {
            let rates = component.rates(&times);
            let by_time = gradients.col_as_slice_mut(self.time_column());
            motion::add_inner(by_time, 1.0, rates.transition.as_ref(), by_transition);
            motion::add_inner(by_time, 1.0, rates.disturbance.as_ref(), by_disturbance);
            features::pull_back(&component.features, x, by_loading, &mut |at, slopes| {
                if let features::By::Input(column) = at {
                    let mut sums = gradients.col_mut(column);
                    sums += slopes;
                }
            });
        }
        gradients
    }

    /// Each component with its own columns of A, Q and h.
    fn share<'a>(
        &self,
        matrices: [&'a Mat<f64>; 3],
    ) -> impl Iterator<Item = (&Component, [MatRef<'a, f64>; 3])> {
        let mut matrices = matrices.map(|matrix| matrix.as_ref());
        self.components.iter().map(move |component| {
            let entries = component.order().pow(2);
            let widths = [entries, entries, component.copies()];
            let own = std::array::from_fn(|k| {
                let own;
                (own, matrices[k]) = matrices[k].split_at_col(widths[k]);
                own
            });
            (component, own)
        })
    }
}

fn side_by_side(mut parts: Vec<Mat<f64>>) -> Mat<f64> {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let mut whole = Mat::zeros(parts[0].nrows(), parts.iter().map(Mat::ncols).sum());
    let columns = parts.iter().flat_map(|part| (0..part.ncols()).map(|j| part.col_as_slice(j)));
    columns.enumerate().for_each(|(j, column)| whole.col_as_slice_mut(j).copy_from_slice(column));
    whole
}
