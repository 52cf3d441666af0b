use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::error::GpError;
use crate::watch::{UNWATCHED, Watch};

type Build<T> = dyn Fn(&Watch) -> Result<T, GpError> + Send + Sync;

/// Something costly, such as a factor, which a loaded posterior builds only when it is first used.
#[derive(Clone)]
pub(super) enum Lazy<T> {
    Ready(T),
    Deferred(OnceLock<T>, Arc<Build<T>>),
}

impl<T> Lazy<T> {
    pub fn deferred(build: impl Fn(&Watch) -> Result<T, GpError> + Send + Sync + 'static) -> Self {
        Self::Deferred(OnceLock::new(), Arc::new(build))
    }

    pub fn get(&self) -> Result<&T, GpError> {
        self.watched(&UNWATCHED)
    }

    pub fn watched(&self, watch: &Watch) -> Result<&T, GpError> {
        let (slot, build) = match self {
            Self::Ready(value) => return Ok(value),
            Self::Deferred(slot, build) => (slot, build),
        };
        if let Some(value) = slot.get() {
            return Ok(value);
        }
        // Built outside the lock: a thread that waits in the pool may take up a job that comes here.
        let value = build(watch)?;
        Ok(slot.get_or_init(|| value))
    }

    pub fn get_mut(&mut self) -> Result<&mut T, GpError> {
        self.get()?;
        match self {
            Self::Ready(value) => Ok(value),
            Self::Deferred(slot, _) => Ok(slot.get_mut().expect("it has just been built")),
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Lazy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready(value) => value.fmt(f),
            Self::Deferred(slot, _) => slot.fmt(f),
        }
    }
}
