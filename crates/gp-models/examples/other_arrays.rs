//! ndarray's and nalgebra's matrices go in as views, without a conversion.
//!
//! `cargo run --example other_arrays`

use gp_models::prelude::*;

fn main() -> Result<(), GpError> {
    let entry = |row: usize, column: usize| (row * (column + 2) % 17) as f64 / 4.0;
    let y: Vec<f64> = (0..40).map(|row| entry(row, 0).sin() + entry(row, 1)).collect();

    // ndarray stores a row after another, unless told otherwise.
    let array = ndarray::Array2::from_shape_fn((40, 2), |(row, column)| entry(row, column));
    let view = MatRef::from_row_major_slice(
        array.as_slice().expect("in standard layout"),
        array.nrows(),
        array.ncols(),
    );
    let from_ndarray = Gp::default().fit(view, &y)?.predict([[1.0, 2.0]])?;

    // nalgebra stores a column after another.
    let matrix = nalgebra::DMatrix::from_fn(40, 2, entry);
    let view = MatRef::from_column_major_slice(matrix.as_slice(), matrix.nrows(), matrix.ncols());
    let from_nalgebra = Gp::default().fit(view, &y)?.predict([[1.0, 2.0]])?;

    assert_eq!(from_ndarray, from_nalgebra);
    // Results are plain vectors, which either library takes over as they are.
    println!("{}", ndarray::Array1::from_vec(from_ndarray.mean));
    Ok(())
}
