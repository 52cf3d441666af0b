//! Choosing, joining and grouping the rows of a matrix.

use faer::{Mat, MatRef};

/// These rows, in this order.
pub fn select_rows(matrix: MatRef<'_, f64>, rows: &[usize]) -> Mat<f64> {
    let mut selected = Mat::zeros(rows.len(), matrix.ncols());
    for (j, column) in matrix.col_iter().enumerate() {
        let values = selected.col_as_slice_mut(j).iter_mut().zip(rows);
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
    let mut rows: Vec<usize> = (0..coordinates.nrows()).collect();
    let mut groups = Vec::new();
    cut(coordinates, &mut rows, count.clamp(1, coordinates.nrows().max(1)), &mut groups);
    groups
}

fn cut(
    coordinates: MatRef<'_, f64>,
    rows: &mut [usize],
    count: usize,
    groups: &mut Vec<Vec<usize>>,
) {
    if count == 1 {
        rows.sort_unstable();
        return groups.push(rows.to_vec());
    }
    let std = |k: usize| {
        let values = faer::Col::from_fn(rows.len(), |i| coordinates[(rows[i], k)]);
        let mean = values.sum() / rows.len() as f64;
        values.map(|value| value - mean).norm_l2()
    };
    let widest = (0..coordinates.ncols()).map(|k| (std(k), k)).max_by(|a, b| a.0.total_cmp(&b.0));
    let middle = rows.len() * (count / 2) / count;
    if let Some((_, k)) = widest {
        rows.select_nth_unstable_by(middle, |&a, &b| {
            coordinates[(a, k)].total_cmp(&coordinates[(b, k)]).then(a.cmp(&b))
        });
    }
    let (low, high) = rows.split_at_mut(middle);
    cut(coordinates, low, count / 2, groups);
    cut(coordinates, high, count - count / 2, groups);
}
