//! JSON files, for a model or for a type of your own that holds one.
//!
//! ```
//! use gp_models::prelude::*;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.json");
//! let fit = Gp::default().fit([0.0, 1.0, 2.0, 3.0], [0.1, 0.9, 0.8, 0.2])?;
//! gp_models::file::save(&("metres".to_owned(), fit), &path)?;
//! let (unit, fit): (String, Posterior<Matern52>) = gp_models::file::load(&path)?;
//! # Ok::<(), GpError>(())
//! ```

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::error::GpError;

/// Writes a new file beside the old one and renames it, so that a failure leaves the old one whole.
///
/// The old file's permissions are kept, and a symbolic link is followed. A folder, a device, a pipe and
/// a file that you may not write to are refused. So is a value that [`load`] could not read back.
pub fn save<T: Serialize + DeserializeOwned>(
    value: &T,
    path: impl AsRef<Path>,
) -> Result<(), GpError> {
    let path = path.as_ref();
    let write = || {
        let mut text = serde_json::to_vec(value)?;
        serde_json::from_slice::<T>(&text).map_err(|error| {
            io::Error::new(ErrorKind::InvalidData, format!("it would not load again: {error}"))
        })?;
        text.push(b'\n');
        let (mut draft, destination) = draft(path)?;
        draft.as_file_mut().write_all(&text)?;
        draft.as_file().sync_all()?;
        draft.persist(destination)?;
        Ok(())
    };
    write().map_err(|error| failure("write", path, error))
}

/// Reads what [`save`] wrote.
pub fn load<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T, GpError> {
    let path = path.as_ref();
    let read = || Ok(serde_json::from_str(&fs::read_to_string(path)?)?);
    read().map_err(|error| failure("load", path, error))
}

/// Finds out, before a long fit, whether [`save`] would refuse this path. It leaves nothing behind.
pub fn check_writable(path: impl AsRef<Path>) -> Result<(), GpError> {
    let path = path.as_ref();
    draft(path).map(drop).map_err(|error| failure("write", path, error))
}

fn failure(action: &'static str, path: &Path, error: io::Error) -> GpError {
    GpError::File { action, path: path.to_owned(), kind: error.kind(), cause: error.to_string() }
}

/// An empty file, which is removed if it is dropped, and the place that it is to take.
fn draft(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    let old = match fs::metadata(path) {
        Ok(old) if old.is_file() => Some(old),
        Ok(_) => return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let destination = behind_links(path)?;
    let folder = destination.parent().unwrap_or(&destination);
    let Some(old) = old else {
        let draft = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        return Ok((draft, destination));
    };
    // A rename would not ask whether the old file may be written to.
    File::options().write(true).open(&destination)?;
    // It begins as its owner's alone, so that it is never more open than the old file.
    let draft = NamedTempFile::new_in(folder)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only a privileged user can give a file away, and only a member can give it a group.
        let _ = fchown(draft.as_file(), None, Some(old.gid()));
        let _ = fchown(draft.as_file(), Some(old.uid()), None);
    }
    draft.as_file().set_permissions(old.permissions())?;
    Ok((draft, destination))
}

/// Unlike `canonicalize`, it also follows a link to a file that does not exist yet. The caller has
/// ruled out a loop of links.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    while let Ok(target) = fs::read_link(&path) {
        path.pop();
        path.push(target);
    }
    Ok(path)
}
