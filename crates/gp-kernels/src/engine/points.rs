use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use faer::{Mat, MatMut, MatRef};

use super::evaluate::Site;
use super::{Encoding, Leaves, TILE};
use crate::params::{Entry, Walk};
use crate::{Kernel, KernelError, VectorWidth};

/// Points that a kernel has encoded, ready for any number of operations on pairs.
///
/// Work is shared over the current rayon pool where it is large enough to pay. The results do not
/// depend on the number of threads.
///
/// ```
/// use gp_kernels::faer::{Mat, mat};
/// use gp_kernels::{Matern52, Points};
///
/// let kernel = Matern52::isotropic().with_lengthscale(2.0);
/// let train = Points::new(&kernel, mat![[0.0], [1.0], [3.0]].as_ref())?;
/// let queries = train.others(&kernel, mat![[1.0]].as_ref())?;
/// let mut cross = Mat::zeros(3, 1);
/// train.cross_covariance(&queries, cross.as_mut())?;
/// assert_eq!(cross[(1, 0)], 1.0);
/// # Ok::<(), gp_kernels::KernelError>(())
/// ```
#[derive(Debug, Default)]
pub struct Points {
    pub(super) root: Encoding,
    len: usize,
    columns: usize,
    /// Shared by the sets that may be compared with each other.
    family: u64,
    term: Option<usize>,
    /// A digest of the parameters that encoded them.
    stamp: u64,
    width: VectorWidth,
    pub(super) adjoint_lanes: usize,
}

impl Points {
    /// Encodes the rows of `x`.
    pub fn new(kernel: &(impl Kernel + ?Sized), x: MatRef<'_, f64>) -> Result<Self, KernelError> {
        let mut points = Self::default();
        points.encode(kernel, x)?;
        Ok(points)
    }

    /// Encodes a second set of rows with the same kernel, to be compared with these.
    pub fn others(
        &self,
        kernel: &(impl Kernel + ?Sized),
        x: MatRef<'_, f64>,
    ) -> Result<Self, KernelError> {
        let mut others = Self::default();
        others.encode_beside(self, kernel, x)?;
        Ok(others)
    }

    /// [`Self::new`], into the buffers that are already here.
    pub fn encode(
        &mut self,
        kernel: &(impl Kernel + ?Sized),
        x: MatRef<'_, f64>,
    ) -> Result<(), KernelError> {
        static FAMILIES: AtomicU64 = AtomicU64::new(1);
        kernel.validate()?;
        self.root.stand_alone();
        self.stamp = stamp(kernel);
        self.family = FAMILIES.fetch_add(1, Ordering::Relaxed);
        self.width = VectorWidth::default();
        self.fill(kernel, x)
    }

    /// [`Self::others`], into the buffers that are already here.
    pub fn encode_beside(
        &mut self,
        reference: &Self,
        kernel: &(impl Kernel + ?Sized),
        x: MatRef<'_, f64>,
    ) -> Result<(), KernelError> {
        KernelError::check_size("input columns", reference.columns, x.ncols())?;
        if stamp(kernel) != reference.stamp {
            return Err(KernelError::UnrelatedPoints);
        }
        self.root.inherit(&reference.root);
        self.stamp = reference.stamp;
        self.family = reference.family;
        self.width = reference.width;
        self.fill(kernel, x)?;
        if self.root.has_kernel_of(&reference.root) {
            return Ok(());
        }
        self.len = 0;
        Err(KernelError::UnrelatedPoints)
    }

    fn fill(
        &mut self,
        kernel: &(impl Kernel + ?Sized),
        x: MatRef<'_, f64>,
    ) -> Result<(), KernelError> {
        self.len = 0;
        self.term = None;
        KernelError::check_finite("x", x)?;
        kernel.encode(x, &mut self.root)?;
        // Variances bound the covariances, so this rules out overflow for every pair.
        if let Some((row, value)) =
            (0..x.nrows()).map(|i| self.root.variance(i)).enumerate().find(|(_, v)| !v.is_finite())
        {
            return Err(KernelError::NotFinite {
                what: "the kernel's diagonal",
                row,
                column: row,
                value,
            });
        }
        (self.len, self.columns) = x.shape();
        self.adjoint_lanes = self.root.lay_out(0);
        Ok(())
    }

    /// The given rows. The result can be compared with whatever these points can, but not decoded.
    ///
    /// # Panics
    /// If a row is out of range.
    pub fn select(&self, rows: &[usize]) -> Self {
        assert!(rows.iter().all(|&row| row < self.len), "a selected row is out of range");
        self.gather(&self.root, rows)
    }

    /// These points, and then `others`. The result can be compared with whatever they can, but not decoded.
    pub fn followed_by(&self, others: &Self) -> Result<Self, KernelError> {
        self.check_related(others)?;
        let mut root = self.root.followed_by(self.len, &others.root, others.len);
        Ok(Self { adjoint_lanes: root.lay_out(0), root, len: self.len + others.len, ..*self })
    }

    /// The same points under each term of the kernel's outermost sum. The result cannot be decoded.
    pub fn terms(&self) -> Vec<Self> {
        let rows: Vec<usize> = (0..self.len).collect();
        let term = |(index, node): (usize, &Encoding)| Self {
            term: Some(index),
            ..self.gather(node, &rows)
        };
        self.root.terms().into_iter().enumerate().map(term).collect()
    }

    fn gather(&self, node: &Encoding, rows: &[usize]) -> Self {
        let mut root = node.gather(rows);
        Self { adjoint_lanes: root.lay_out(0), root, len: rows.len(), ..*self }
    }

    /// A row for each point, in a space where the kernel's correlations fall with distance: inputs
    /// over their lengthscales, or a network's features. A kernel with no such space has its labels, or no columns.
    ///
    /// In a sum, the term with the shortest lengthscales counts most, unless its variance is negligible.
    pub fn coordinates(&self) -> Mat<f64> {
        let mut features = self.root.metric_features();
        if features.is_empty() {
            let leaves = self.root.label_leaves().into_iter();
            features.extend(leaves.flat_map(|leaf| (0..leaf.width).map(move |f| (leaf, f, 1.0))));
        }
        Mat::from_fn(self.len, features.len(), |i, k| {
            let (leaf, f, weight) = features[k];
            weight * leaf.feature(f, i)
        })
    }

    /// How many labels its [`Categorical`](crate::Categorical) kernels tell apart, which is the rank that
    /// they have together. Kernels on the same labels count once.
    pub fn label_count(&self) -> usize {
        let mut partitions: Vec<Vec<u64>> = Vec::new();
        for leaf in self.root.label_leaves() {
            let digest = |i| {
                let mut hasher = DefaultHasher::new();
                (0..leaf.width).for_each(|f| hasher.write_u64(leaf.feature(f, i).to_bits()));
                hasher.finish()
            };
            let labels = (0..self.len).map(digest).collect();
            if !partitions.contains(&labels) {
                partitions.push(labels);
            }
        }
        partitions.iter().map(|labels| labels.iter().collect::<HashSet<_>>().len()).sum()
    }

    /// Finishes a pullback: adds to `gradient`, in the full layout of the kernel's parameters, and
    /// to `inputs`, which is shaped like `x`.
    ///
    /// # Panics
    /// If `kernel`, `x` and `leaves` are not those of these points, or an output has another size.
    pub fn decode(
        &mut self,
        kernel: &(impl Kernel + ?Sized),
        x: MatRef<'_, f64>,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        kernel.decode(x, &mut self.root, leaves, gradient, inputs);
    }

    /// How many points there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many input columns they have.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn arch(&self) -> pulp::Arch {
        self.width.0
    }

    pub(super) fn blocks(&self) -> usize {
        self.len.div_ceil(TILE)
    }

    /// The tile between block `i` of these points and block `j` of `other`.
    pub(super) fn site<'a>(&'a self, other: &'a Self, i: usize, j: usize) -> Site<'a> {
        let rows = TILE.min(self.len - i * TILE);
        let columns = TILE.min(other.len - j * TILE);
        Site { arch: self.arch(), a: &self.root, b: &other.root, i, j, rows, columns }
    }

    /// Checks that `other` may be compared with these points.
    pub(super) fn check_related(&self, other: &Self) -> Result<(), KernelError> {
        let related = (self.family, self.term, self.adjoint_lanes)
            == (other.family, other.term, other.adjoint_lanes);
        if related { Ok(()) } else { Err(KernelError::UnrelatedPoints) }
    }

    /// The number of pairs, as a float, since it can overflow a 32-bit `usize`.
    pub(super) fn pairs_with(&self, other: &Self) -> f64 {
        self.len as f64 * other.len as f64
    }

    /// Whether a pass over `pairs` pairs, with `extra` multiply-adds for each, is worth waking
    /// other threads for.
    pub(super) fn worth_threads(&self, pairs: f64, extra: usize) -> bool {
        /// About the multiply-adds that one radial profile takes.
        const PROFILE: usize = 30;
        /// Less work than this is done before another thread would have woken.
        const GRAIN: f64 = 2e6;
        pairs * (PROFILE + self.adjoint_lanes + extra) as f64 > GRAIN
            && rayon::current_num_threads() > 1
    }
}

/// Enough to notice a training step, without reading a whole network.
fn stamp(kernel: &(impl Kernel + ?Sized)) -> u64 {
    const SAMPLED: usize = 16;
    let mut hasher = DefaultHasher::new();
    Walk::run(kernel, false, |_, entry| match entry {
        Entry::Param(param) => hasher.write_u64(param.value().to_bits()),
        Entry::Block { values, .. } => values
            .iter()
            .step_by(1 + values.len() / SAMPLED)
            .for_each(|value| hasher.write_u64(value.to_bits())),
    });
    hasher.finish()
}

pub(super) fn check_shape(
    found: (usize, usize),
    rows: usize,
    columns: usize,
) -> Result<(), KernelError> {
    KernelError::check_size("matrix rows", rows, found.0)?;
    KernelError::check_size("matrix columns", columns, found.1)
}
