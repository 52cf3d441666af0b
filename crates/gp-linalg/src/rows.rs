//! Choosing, joining and grouping the rows of a matrix.

use faer::{Mat, MatRef};

/// These rows, in this order.
pub fn select_rows(matrix: MatRef<'_, f64>, rows: &[usize]) -> Mat<f64> {
    let mut selected = Mat::zeros(rows.len(), matrix.ncols());
    for (j, column) in matrix.col_iter().enumerate() {
        let values = selected.col_as_slice_mut(j).iter_mut().zip(rows);
        // The first arm reads a plain slice, and so needs no stride.
        match column.try_as_col_major().map(|column| column.as_slice()) {
            Some(column) => values.for_each(|(value, &row)| *value = column[row]),
            None => values.for_each(|(value, &row)| *value = column[row]),
        }
    }
    selected
}

/// Matrices of this many columns, each below the last.
pub fn stacked<'a>(parts: impl Iterator<Item = &'a Mat<f64>> + Clone, columns: usize) -> Mat<f64> {
    let mut whole = Mat::zeros(parts.clone().map(Mat::nrows).sum(), columns);
    let mut first = 0;
    for part in parts {
        whole.subrows_mut(first, part.nrows()).copy_from(part);
        first += part.nrows();
    }
    whole
}

/// Adds rows at the end. The room doubles when it runs out, so a row costs O(1) on average.
pub fn push_rows(matrix: &mut Mat<f64>, more: MatRef<'_, f64>) {
    let (old, columns) = matrix.shape();
    let rows = old + more.nrows();
    matrix.reserve(rows.next_power_of_two(), columns);
    matrix.resize_with(rows, columns, |i, j| more[(i - old, j)]);
}

/// The rows, grouped by their input, in order of first appearance.
pub fn replicates(x: MatRef<'_, f64>) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..x.nrows()).collect();
    let bits = |row: usize| x.row(row).iter().map(|value| value.to_bits());
    order.sort_by(|&a, &b| bits(a).cmp(bits(b)));
    let mut groups: Vec<Vec<usize>> =
        order.chunk_by(|&a, &b| bits(a).eq(bits(b))).map(<[usize]>::to_vec).collect();
    groups.sort_unstable_by_key(|rows| rows[0]);
    groups
}

/// Gives a reused buffer this shape, filled with zeros.
pub fn zeroed(buffer: &mut Mat<f64>, (rows, columns): (usize, usize)) {
    buffer.resize_with(rows, columns, |_, _| 0.0);
    buffer.fill(0.0);
}

/// The rows in `count` groups of about one size, split each time across the widest coordinate.
pub fn partition(coordinates: MatRef<'_, f64>, count: usize) -> Vec<Vec<usize>> {
    let mut rows: Vec<(f64, usize)> = (0..coordinates.nrows()).map(|row| (0.0, row)).collect();
    cut(coordinates, &mut rows, None, count.clamp(1, coordinates.nrows().max(1)))
}

/// Each row comes after its value of the coordinate that is `held`, so that ordering them reads nothing else.
fn cut(
    coordinates: MatRef<'_, f64>,
    rows: &mut [(f64, usize)],
    held: Option<usize>,
    count: usize,
) -> Vec<Vec<usize>> {
    /// Fewer rows than this are not worth a second thread.
    const SHARED_ROWS: usize = 1 << 16;
    if count == 1 {
        let mut group: Vec<usize> = rows.iter().map(|&(_, row)| row).collect();
        group.sort_unstable();
        return vec![group];
    }
    let widest = widest(coordinates, rows);
    let middle = rows.len() * (count / 2) / count;
    if let Some(k) = widest {
        if widest != held {
            rows.iter_mut().for_each(|(value, row)| *value = coordinates[(*row, k)]);
        }
        rows.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    }
    let (low, high) = rows.split_at_mut(middle);
    let mut cut_low = || cut(coordinates, low, widest, count / 2);
    let mut cut_high = || cut(coordinates, high, widest, count - count / 2);
    let (mut groups, later) =
        if middle < SHARED_ROWS { (cut_low(), cut_high()) } else { rayon::join(cut_low, cut_high) };
    groups.extend(later);
    groups
}

fn widest(coordinates: MatRef<'_, f64>, rows: &[(f64, usize)]) -> Option<usize> {
    let std = |k: usize| {
        let values = faer::Col::from_fn(rows.len(), |i| coordinates[(rows[i].1, k)]);
        let mean = values.sum() / rows.len() as f64;
        values.map(|value| value - mean).norm_l2()
    };
    if coordinates.ncols() == 1 {
        return Some(0);
    }
    let stds: Vec<f64> = (0..coordinates.ncols()).map(std).collect();
    let most = stds.iter().copied().fold(0.0, f64::max);
    // Standardised columns tie, and rounding must not choose among them.
    stds.iter().position(|std| *std >= (1.0 - 1e-9) * most)
}
