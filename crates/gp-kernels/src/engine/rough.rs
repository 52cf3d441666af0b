//! The Gram product from float32 tiles, which takes half the time.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use faer::{MatMut, MatRef};
use pulp::{Arch, Simd};

use super::encoding::Node;
use super::evaluate::combine_loop;
use super::points::check_shape;
use super::schedule::{self, Blocks, Pass};
use super::tile::with_scratch;
use super::{Encoding, Operation, Points, RandomFeatures, TILE};
use crate::KernelError;
use crate::formulas::{Distance, single_covariances};
use crate::simd::{Pack, Real, vectorised};

/// Variances outside this range could overflow a float32, or make its products subnormal.
const VARIANCES: RangeInclusive<f64> = 1e-16..=1e24;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct SingleLane([f32; TILE]);

/// The operand's columns are taken in groups of this many, which fill the widest vector.
const GROUP: usize = 16;

/// One block of rows, in one group of columns.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(64))]
struct SingleRows([[f32; GROUP]; TILE]);

type SingleTile = [[f32; TILE]; TILE];

/// An [`Encoding`] in float32.
enum Single {
    Radial { formula: Distance, width: usize, features: Vec<SingleLane> },
    Combined(Operation, Vec<Single>),
}

impl Single {
    fn new(encoding: &Encoding) -> Option<Self> {
        encoding.stationary_variance().filter(|variance| VARIANCES.contains(variance))?;
        let children = || encoding.children.iter().map(Self::new).collect::<Option<Vec<_>>>();
        match &encoding.node {
            Node::Leaf(formula) => match formula.random_features()? {
                RandomFeatures::Radial(formula) if !formula.profile.has_shape() => {
                    let rounded = encoding
                        .features
                        .iter()
                        .map(|lane| SingleLane(lane.0.map(|own| own as f32)));
                    Some(Self::Radial {
                        formula,
                        width: encoding.width,
                        features: rounded.collect(),
                    })
                }
                _ => None,
            },
            Node::Combined(operation) => Some(Self::Combined(*operation, children()?)),
            Node::Wrapper => children()?.pop(),
        }
    }

    /// Leaves the covariances between blocks `i` and `j` in the first tile.
    fn evaluate(&self, arch: Arch, i: usize, j: usize, tiles: &mut [SingleTile]) {
        match self {
            Self::Radial { formula, width, features } => {
                let block = |index: usize| cast_slice(&features[index * width..][..*width]);
                single_covariances(arch, *formula, block(i), block(j), &mut tiles[0]);
            }
            Self::Combined(operation, children) => {
                children[0].evaluate(arch, i, j, tiles);
                let (total, rest) = tiles.split_at_mut(1);
                for child in &children[1..] {
                    child.evaluate(arch, i, j, rest);
                    combine(arch, *operation, &mut total[0], &rest[0]);
                }
            }
        }
    }
}

impl Points {
    /// [`Self::gram_product_until`] from float32 tiles, to about six digits. It serves RBF and half-integer Matérn
    /// kernels, and their sums and products. For any other it returns `false`, and writes nothing.
    ///
    /// Points that are very many lengthscales apart have fewer digits, so check a result that matters by an exact
    /// product.
    pub fn rough_gram_product_until(
        &self,
        v: MatRef<'_, f64>,
        out: MatMut<'_, f64>,
        stop: &AtomicBool,
    ) -> Result<bool, KernelError> {
        let n = self.len();
        let width = v.ncols();
        check_shape(v.shape(), n, width)?;
        check_shape(out.shape(), n, width)?;
        let Some(single) = Single::new(&self.root) else { return Ok(false) };

        let scales: Vec<f64> =
            v.col_iter().map(|own| own.norm_max().max(f64::MIN_POSITIVE)).collect();
        let groups = width.div_ceil(GROUP);
        let mut operand = vec![SingleRows::zeroed(); self.blocks() * groups];
        for (index, rows) in operand.iter_mut().enumerate() {
            let first = index / groups * TILE;
            for (k, c) in (index % groups * GROUP..width).take(GROUP).enumerate() {
                let entries = rows.0.iter_mut().zip(first..n);
                entries.for_each(|(row, i)| row[k] = (v[(i, c)] / scales[c]) as f32);
            }
        }
        let mut sums = vec![[[0.0; GROUP]; TILE]; operand.len()];
        let arch = self.arch();
        let pass = Pass { threads: self.worth_threads(self.pairs_with(self) / 2.0, width), stop };
        schedule::triangle(
            &mut Blocks::new(&mut sums, groups),
            pass,
            &|i, j, row_sums, column_sums| {
                with_scratch(self.root.tiles, |tiles| {
                    let tiles: &mut [SingleTile] = cast_slice_mut(tiles);
                    single.evaluate(arch, i, j, tiles);
                    add_products(arch, row_sums, &operand[j * groups..], &tiles[0], false);
                    if let Some(column_sums) = column_sums {
                        add_products(arch, column_sums, &operand[i * groups..], &tiles[0], true);
                    }
                });
            },
        );
        for (c, (column, scale)) in out.col_iter_mut().zip(scales).enumerate() {
            let rows = sums.iter().skip(c / GROUP).step_by(groups).flatten();
            column.iter_mut().zip(rows).for_each(|(out, row)| *out = scale * row[c % GROUP]);
        }
        pass.outcome().map(|()| true)
    }
}

vectorised! {
    fn combine<'a, S>(simd, operation: Operation, into: &'a mut SingleTile, other: &'a SingleTile) -> () {
        combine_loop(simd, operation, into.as_flattened_mut(), other.as_flattened());
    }
}

vectorised! {
    /// Adds the tile, or its transpose, times each group of columns. Only one tile's terms are summed in float32.
    fn add_products<'a, S>(
        simd,
        sums: &'a mut [[[f64; GROUP]; TILE]],
        operand: &'a [SingleRows],
        tile: &'a SingleTile,
        transposes: bool,
    ) -> () {
        for (sums, operand) in sums.iter_mut().zip(operand) {
            if transposes {
                product_loop::<S, true>(simd, sums, operand, tile);
            } else {
                product_loop::<S, false>(simd, sums, operand, tile);
            }
        }
    }
}

#[inline(always)]
fn product_loop<S: Simd, const TRANSPOSES: bool>(
    simd: S,
    sums: &mut [[f64; GROUP]; TILE],
    operand: &SingleRows,
    tile: &SingleTile,
) {
    /// This many independent sums hide the latency of a multiply-add.
    const ROWS: usize = 8;
    for (run, sums) in sums.as_chunks_mut::<ROWS>().0.iter_mut().enumerate() {
        let mut terms = [[0.0; GROUP]; ROWS];
        for at in (0..GROUP).step_by(Pack::<S, 1, f32>::LEN) {
            let mut totals = [Pack::<S, 1, f32>::splat(simd, 0.0); ROWS];
            for (k, row) in operand.0.iter().enumerate() {
                let row = Pack::load(simd, row, at);
                for (m, total) in totals.iter_mut().enumerate() {
                    let own = (ROWS * run + m) % TILE;
                    let entry = if TRANSPOSES { tile[own][k] } else { tile[k][own] };
                    *total = row.mul_add(Pack::splat(simd, entry), *total);
                }
            }
            for (total, terms) in totals.into_iter().zip(&mut terms) {
                total.store(terms, at);
            }
        }
        for (sum, term) in sums.as_flattened_mut().iter_mut().zip(terms.as_flattened()) {
            *sum += f64::from(*term);
        }
    }
}
