//! `save` and `load`, on each type that has a saved form.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::deep::Checkpoint;
use crate::error::GpError;
use crate::file;
use crate::model::Gp;
use crate::posterior::Posterior;

macro_rules! save_and_load {
    ($($type:ident$(<$($parameter:ident),*>)?),*) => {$(
        impl$(<$($parameter),*>)? $type$(<$($parameter),*>)?
        where
            Self: Serialize + DeserializeOwned,
        {
            /// Writes it to a JSON file, as [`file::save`] describes. A failure leaves any old file whole.
            pub fn save(&self, path: impl AsRef<Path>) -> Result<(), GpError> {
                file::save(self, path)
            }

            /// Reads what [`Self::save`] wrote, in this release or an earlier one.
            pub fn load(path: impl AsRef<Path>) -> Result<Self, GpError> {
                file::load(path)
            }
        }
    )*};
}

save_and_load!(Gp<K, L>, Posterior<K, L>, Checkpoint);
