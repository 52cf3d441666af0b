use serde::{Deserialize, Serialize};

/// The version of the saved format. It is written first, so that a newer file is refused for being
/// newer, and not for whichever field has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u64", into = "u64")]
pub(crate) struct FormatVersion;

const CURRENT: u64 = 1;

impl TryFrom<u64> for FormatVersion {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        match version {
            0 => Err("there is no format version 0".into()),
            CURRENT => Ok(Self),
            _ => Err(format!(
                "the model was saved in format version {version}, but this release reads up to version {CURRENT}; open it with a newer release"
            )),
        }
    }
}

impl From<FormatVersion> for u64 {
    fn from(_: FormatVersion) -> Self {
        CURRENT
    }
}
