use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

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
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let file: Self = serde_json::from_slice(&bytes)
            .with_context(|| format!("cannot open {} as a model", path.display()))?;
        ensure!(
            file.checksum == checksum(&file.columns)?,
            "{} is damaged: its columns do not match their checksum",
            path.display()
        );
        Ok(file)
    }

    /// Writes a new file beside the old one and renames it, so a failure leaves the old one whole.
    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let mut writer = BufWriter::new(draft_beside(path)?);
            serde_json::to_writer(&mut writer, self)?;
            writeln!(writer)?;
            let draft = writer.into_inner()?;
            draft.as_file().sync_all()?;
            draft.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot save the model to {}", path.display()))
    }
}

fn checksum(columns: &Schema) -> Result<u32> {
    Ok(crc32fast::hash(&serde_json::to_vec(columns)?))
}

/// An empty file in the same folder as `path`, which is removed when dropped.
pub fn draft_beside(path: &Path) -> std::io::Result<NamedTempFile> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::Builder::new().make_in(folder, |draft| std::fs::File::create_new(draft))
}
