use std::fmt;

use serde::de::{DeserializeSeed, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, forward_to_deserialize_any};

/// The version of the saved format. It is written first, so that a newer file is refused for being
/// newer, and not for whichever field has changed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u64", into = "u64")]
pub(super) struct Version(u64);

impl Version {
    pub const FIRST: Self = Self(1);
    pub const CURRENT: Self = Self(2);
}

impl TryFrom<u64> for Version {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        let Self(current) = Self::CURRENT;
        match version {
            0 => Err("there is no format version 0".into()),
            _ if version <= current => Ok(Self(version)),
            _ => Err(format!(
                "the model was saved in format version {version}, but this release reads up to version {current}; open it with a newer release"
            )),
        }
    }
}

impl From<Version> for u64 {
    fn from(version: Version) -> Self {
        version.0
    }
}

/// Reads a record that starts with its version, and had this many fields in the first.
///
/// A format that stores fields by position, such as postcard, cannot tell that the later ones are
/// missing, and would read on past the record's end.
pub(super) fn read<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
    first_fields: usize,
) -> Result<T, D::Error> {
    T::deserialize(Versioned(deserializer, first_fields))
}

/// Wraps a deserializer, and then its visitor.
struct Versioned<T>(T, usize);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Versioned<D> {
    type Error = D::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_struct(name, fields, Versioned(visitor, self.1))
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Versioned<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(map)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rest: A) -> Result<V::Value, A::Error> {
        let version: Version =
            rest.next_element()?.ok_or(A::Error::missing_field("format_version"))?;
        let count = if version == Version::FIRST { self.1 } else { usize::MAX };
        self.0.visit_seq(Fields { version, rest, positions: 0..count })
    }
}

/// A record's fields, which end where its version says.
struct Fields<A> {
    version: Version,
    rest: A,
    positions: std::ops::Range<usize>,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Fields<A> {
    type Error = A::Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, A::Error> {
        match self.positions.next() {
            Some(0) => seed.deserialize(self.version.0.into_deserializer()).map(Some),
            Some(_) => self.rest.next_element_seed(seed),
            None => Ok(None),
        }
    }
}
