use serde::{Deserialize, Deserializer};

/// Reads a number that may be infinite, which JSON writes as `null`.
pub(crate) fn number_or_infinity<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<f64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number")]
    enum Written {
        Number(f64),
        Null,
    }
    if !deserializer.is_human_readable() {
        return f64::deserialize(deserializer);
    }
    Ok(match Written::deserialize(deserializer)? {
        Written::Number(number) => number,
        Written::Null => f64::INFINITY,
    })
}
