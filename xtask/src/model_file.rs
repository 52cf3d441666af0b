use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::fitted::Fitted;
use crate::table::Schema;

/// What `fit --save` writes: the library's saved form, and how a file's columns feed it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelFile {
    pub posterior: Fitted,
    pub columns: Schema,
    /// A CRC-32 of `columns` as compact JSON.
    checksum: u32,
}

impl ModelFile {
    pub fn new(posterior: Fitted, columns: Schema) -> Result<Self> {
        Ok(Self { checksum: checksum(&columns)?, posterior, columns })
    }

    pub fn load(path: &Path) -> Result<Self> {
        let file: Self = gp_models::file::load(path)?;
        ensure!(
            file.checksum == checksum(&file.columns)?,
            "{} is damaged: its columns do not match their checksum",
            path.display()
        );
        Ok(file)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(gp_models::file::save(self, path)?)
    }
}

fn checksum(columns: &Schema) -> Result<u32> {
    Ok(crc32fast::hash(&serde_json::to_vec(columns)?))
}
