//! Products and pullbacks on an NVIDIA GPU.
//!
//! `source` traces a kernel's Rust formulas into CUDA, which is compiled at run time together with the
//! passes in the `.cu` files. A pass cuts the pairs into square cells, and runs one block on each.

mod gpu;
mod matrix;
mod source;
mod symbol;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::{CudaModule, CudaSlice, DriverError, PushKernelArg};
use faer::{Mat, MatMut, MatRef};
use gpu::{Buffers, Gpu, launch};
use matrix::Matrix;
use source::{Program, feature_count, leaves};

use super::covariance::column_chunks;
use super::product::Precision;
use super::{Adjoint, BuiltIn, Points, TILE};
use crate::{DeviceError, KernelError};

/// A cell's side. It is long enough that writing a block's sums costs little beside computing them.
const CELL: usize = 512;

/// The threads of a block, as the passes are written.
const THREADS: usize = 128;

/// A launch has about this many blocks, which fill a large card several times over in milliseconds.
const BLOCKS: usize = 8192;

/// Its partial sums take up to this many numbers, a gigabyte, unless one step alone needs more.
const MOST_SUMS: usize = 1 << 27;

/// The tensor cores take this many columns at a time, and a thread's registers hold this many in all.
const OCTET: usize = 8;
const MOST_COLUMNS: usize = 32;

pub(crate) fn gpu_name() -> Result<&'static str, DeviceError> {
    Ok(&Gpu::get()?.name)
}

/// A set of points on the GPU, with their kernel's source.
#[derive(Debug)]
pub(super) struct Resident {
    gpu: &'static Gpu,
    len: usize,
    source: String,
    slots: usize,
    features: Numbers,
    constants: Numbers,
}

/// An array in both precisions, as the bytes that a kernel is given.
#[derive(Debug)]
struct Numbers([CudaSlice<u8>; 2]);

impl Numbers {
    fn new(gpu: &Gpu, values: &[f64]) -> Result<Self, DriverError> {
        let rounded: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        let upload = |bytes: &[u8]| gpu.stream.clone_htod(bytes);
        Ok(Self([upload(bytemuck::cast_slice(values))?, upload(bytemuck::cast_slice(&rounded))?]))
    }

    fn get(&self, precision: Precision) -> &CudaSlice<u8> {
        &self.0[usize::from(precision == Precision::Single)]
    }
}

/// How many numbers a point takes, so that loads of 16 bytes are aligned in both precisions.
fn stride(points: &Points) -> usize {
    feature_count(&points.root).max(1).next_multiple_of(4)
}

/// The features point after point, padded to whole cells. They can be compared with those of `reference`.
fn features(points: &Points, reference: &Points) -> Vec<f64> {
    let stride = stride(points);
    let mut features = vec![0.0; points.len().max(1).next_multiple_of(CELL) * stride];
    for (leaf, known) in leaves(&points.root).iter().zip(leaves(&reference.root)) {
        // Serial numbers soon outgrow a float32, and only their differences matter.
        let is_serial =
            matches!(leaf.formula.built_in(), Some(BuiltIn::White)) && !reference.is_empty();
        let origin = if is_serial { known.encoding.feature(0, 0) } else { 0.0 };
        for (i, point) in features.chunks_mut(stride).take(points.len()).enumerate() {
            for f in 0..leaf.encoding.width {
                point[leaf.first_feature + f] = leaf.encoding.feature(f, i) - origin;
            }
        }
    }
    features
}

/// The shape of a pass: each step takes one cell for each cell of rows.
struct Steps {
    rows: usize,
    count: usize,
    /// The columns of the result.
    width: usize,
    /// How many matrices of partial sums each step adds to.
    sides: usize,
}

impl Resident {
    pub fn new(points: &Points) -> Result<Self, DeviceError> {
        let Program { source, mut constants, slots } = Program::new(&points.root)?;
        let gpu = Gpu::get()?;
        // An allocation cannot be empty.
        constants.push(0.0);
        let sizes = [feature_count(&points.root), stride(points)];
        Ok(Self {
            gpu,
            len: points.len(),
            source: format!(
                "constexpr int FEATURES = {}, STRIDE = {};\n{source}",
                sizes[0], sizes[1]
            ),
            slots,
            features: Numbers::new(gpu, &features(points, points))?,
            constants: Numbers::new(gpu, &constants)?,
        })
    }

    fn compile(
        &self,
        pass: &str,
        precision: Precision,
        width: usize,
    ) -> Result<Arc<CudaModule>, DeviceError> {
        let real = if precision == Precision::Single { "float" } else { "double" };
        let sizes = format!("constexpr int CELL = {CELL}, WIDTH = {width};");
        self.gpu.module(format!("using real = {real};\n{sizes}\n{}\n{pass}", self.source))
    }

    /// Writes K(others, points) · v, or the Gram product if there are no `others`. These are `points`.
    pub fn product(
        &self,
        points: &Points,
        others: Option<&Points>,
        v: MatRef<'_, f64>,
        mut out: MatMut<'_, f64>,
        precision: Precision,
        stop: &AtomicBool,
    ) -> Result<(), KernelError> {
        if self.len == 0 || out.nrows() == 0 {
            out.fill(0.0);
            return Ok(());
        }
        let stream = &self.gpu.stream;
        let others =
            others.map(|others| Numbers::new(self.gpu, &features(others, points))).transpose()?;
        let cells = self.len.div_ceil(CELL);
        let count = if others.is_some() { cells } else { cells / 2 + 1 };
        let [rows, columns, is_gram] =
            [out.nrows(), self.len, others.is_none().into()].map(|n| n as i32);
        let Buffers { operands: [vectors, packed], sums } = &mut *self.gpu.buffers();

        for (index, out) in column_chunks(out, MOST_COLUMNS).enumerate() {
            let width = out.ncols().next_multiple_of(OCTET);
            let module = self.compile(include_str!("product.cu"), precision, width)?;
            vectors.reset(self.len, width)?;
            vectors.write(v.subcols(index * MOST_COLUMNS, out.ncols()).col_iter())?;
            packed.reset(self.len, width)?;
            let pack = module.load_function("pack")?;
            let mut call = stream.launch_builder(&pack);
            call.arg(&mut packed.entries).arg(&vectors.entries).arg(&columns);
            launch(&mut call, [cells, width / OCTET], THREADS)?;

            let product = module.load_function("product")?;
            let steps = Steps { rows: out.nrows(), count, width, sides: 2 };
            self.sum(steps, &module, sums, stop, |sums, grid, first_step| {
                let mut call = stream.launch_builder(&product);
                call.arg(sums).arg(others.as_ref().unwrap_or(&self.features).get(precision));
                call.arg(self.features.get(precision)).arg(self.constants.get(precision));
                call.arg(&packed.entries).arg(&rows).arg(&columns).arg(&is_gram).arg(&first_step);
                launch(&mut call, grid, THREADS)
            })?;
            sums.read(out)?;
        }
        Ok(())
    }

    /// Adds the pullback of each U Vᵀ to its own part of `adjoint`. These are `points`.
    pub fn pullback(
        &self,
        points: &Points,
        factors: &[[MatRef<'_, f64>; 2]],
        adjoint: &mut Adjoint,
        stop: &AtomicBool,
    ) -> Result<(), KernelError> {
        let mut gradients = Mat::zeros(self.len, self.slots);
        for (part, [u, v]) in factors.iter().enumerate().filter(|_| self.len > 0) {
            for first in (0..u.ncols()).step_by(MOST_COLUMNS) {
                let count = MOST_COLUMNS.min(u.ncols() - first);
                let [u, v] = [u, v].map(|factor| factor.subcols(first, count));
                self.symmetric_gradients(u, v, gradients.as_mut(), stop)?;
                add_gradients(points, &gradients, part, adjoint);
            }
        }
        Ok(())
    }

    /// Writes each point's gradient under the weights U Vᵀ + V Uᵀ, as the first of its pairs.
    fn symmetric_gradients(
        &self,
        u: MatRef<'_, f64>,
        v: MatRef<'_, f64>,
        out: MatMut<'_, f64>,
        stop: &AtomicBool,
    ) -> Result<(), KernelError> {
        let module = self.compile(include_str!("pullback.cu"), Precision::Double, self.slots)?;
        let pullback = module.load_function("pullback")?;
        let Buffers { operands: [left, right], sums } = &mut *self.gpu.buffers();
        let rank = (2 * u.ncols()).next_multiple_of(OCTET);
        for (matrix, first, second) in [(&mut *left, u, v), (&mut *right, v, u)] {
            matrix.reset(self.len, rank)?;
            matrix.write(first.col_iter().chain(second.col_iter()))?;
        }
        let [rows, rank] = [self.len, rank].map(|n| n as i32);
        let steps =
            Steps { rows: self.len, count: self.len.div_ceil(CELL), width: self.slots, sides: 1 };
        self.sum(steps, &module, sums, stop, |sums, grid, first_step| {
            let mut call = self.gpu.stream.launch_builder(&pullback);
            call.arg(sums)
                .arg(self.features.get(Precision::Double))
                .arg(self.constants.get(Precision::Double));
            call.arg(&left.entries).arg(&right.entries).arg(&rows).arg(&rank).arg(&first_step);
            launch(&mut call, grid, THREADS)
        })?;
        Ok(sums.read(out)?)
    }

    /// Runs the steps, several side by side, and leaves their total in the leading columns of `sums`.
    /// `run` launches a grid from a first step.
    fn sum(
        &self,
        steps: Steps,
        module: &Arc<CudaModule>,
        sums: &mut Matrix,
        stop: &AtomicBool,
        run: impl Fn(&mut CudaSlice<f64>, [usize; 2], i32) -> Result<(), DriverError>,
    ) -> Result<(), KernelError> {
        let cells = steps.rows.div_ceil(CELL);
        let affordable = MOST_SUMS / (steps.sides * steps.width * cells * CELL);
        let together = BLOCKS.div_ceil(cells).min(affordable).clamp(1, steps.count);
        sums.reset(steps.rows, together * steps.sides * steps.width)?;
        for first in (0..steps.count).step_by(together) {
            if stop.load(Ordering::Relaxed) {
                return Err(KernelError::Interrupted);
            }
            run(&mut sums.entries, [cells, together.min(steps.count - first)], first as i32)?;
            // Launches that were queued could not be stopped.
            self.gpu.stream.synchronize()?;
        }
        let collect = module.load_function("collect")?;
        let [layers, width, rows] =
            [together * steps.sides, steps.width, steps.rows].map(|n| n as i32);
        let mut call = self.gpu.stream.launch_builder(&collect);
        call.arg(&mut sums.entries).arg(&layers).arg(&width).arg(&rows);
        Ok(launch(&mut call, [cells, steps.width], CELL)?)
    }
}

/// Adds what [`Resident::symmetric_gradients`] wrote to a part of an adjoint.
fn add_gradients(points: &Points, gradients: &Mat<f64>, part: usize, adjoint: &mut Adjoint) {
    for leaf in leaves(&points.root) {
        let (offset, width) = (leaf.encoding.offset, leaf.encoding.width);
        for f in 0..width {
            let column = gradients.col_as_slice(leaf.first_feature + f).iter().enumerate();
            column.for_each(|(row, slope)| *adjoint.entry(part, offset + f, row) += slope);
        }
        // The symmetric weights count each pair twice.
        for index in 0..leaf.formula.scalars() {
            let total = 0.5 * gradients.col(leaf.first_scalar + index).sum();
            *adjoint.entry(part, offset + width + index / TILE, index % TILE) += total;
        }
    }
}
