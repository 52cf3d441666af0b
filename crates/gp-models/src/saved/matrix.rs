//! A matrix's record.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use faer::MatRef;
use gp_kernels::KernelError;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Text holds more numbers than this as bytes, which load about ten times faster than decimals.
const MOST_LISTED: usize = 1000;

/// Written as a list of rows or, since version 2, [`Packed`].
#[derive(Default)]
pub(super) struct Matrix {
    columns: usize,
    /// Row after row.
    pub values: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Packed {
    columns: usize,
    /// Of the values' little-endian bytes.
    base64: String,
}

pub(super) fn to_bytes(values: impl Iterator<Item = f64>) -> Vec<u8> {
    values.map(f64::to_le_bytes).collect::<Vec<_>>().into_flattened()
}

impl Matrix {
    pub fn new(matrix: MatRef<'_, f64>) -> Self {
        let values = matrix.row_iter().flat_map(|row| row.iter().copied()).collect();
        Self { columns: matrix.ncols(), values }
    }

    pub fn as_ref(&self) -> MatRef<'_, f64> {
        let rows = self.values.len().checked_div(self.columns).unwrap_or(0);
        MatRef::from_row_major_slice(&self.values, rows, self.columns)
    }

    fn from_rows<E: Error>(rows: Vec<Vec<f64>>) -> Result<Self, E> {
        let columns = rows.first().map_or(0, Vec::len);
        for row in &rows {
            KernelError::check_size("values in a row", columns, row.len()).map_err(E::custom)?;
        }
        Ok(Self { columns, values: rows.concat() })
    }
}

impl Serialize for Matrix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() && self.values.len() > MOST_LISTED {
            let base64 = STANDARD.encode(to_bytes(self.values.iter().copied()));
            return Packed { columns: self.columns, base64 }.serialize(serializer);
        }
        serializer.collect_seq(self.values.chunks(self.columns.max(1)))
    }
}

impl<'de> Deserialize<'de> for Matrix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return deserializer.deserialize_any(EitherForm);
        }
        Self::from_rows(Vec::deserialize(deserializer)?)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Matrix;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a matrix")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, rows: A) -> Result<Matrix, A::Error> {
        Matrix::from_rows(Vec::deserialize(SeqAccessDeserializer::new(rows))?)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Matrix, A::Error> {
        let Packed { columns, base64 } = Packed::deserialize(MapAccessDeserializer::new(fields))?;
        let bytes = STANDARD.decode(base64).map_err(A::Error::custom)?;
        let (numbers, rest) = bytes.as_chunks();
        if !rest.is_empty() || numbers.is_empty() || !numbers.len().is_multiple_of(columns) {
            return Err(A::Error::custom("a matrix's bytes do not make up whole rows"));
        }
        Ok(Matrix { columns, values: numbers.iter().copied().map(f64::from_le_bytes).collect() })
    }
}
