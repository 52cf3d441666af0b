use super::{Entry, EntryMut, Param, Role, Walk};
use crate::KernelError;

/// Anything with named parameters: a kernel, a network, a whole model.
///
/// Two vectors share the order of the traversal. The *full* layout has every number, in the
/// user's units, and is what pullbacks fill. The *free* vector leaves out what is fixed, is
/// unconstrained, and is what an optimiser moves.
///
/// Implement it with [`parameters!`](crate::parameters).
pub trait Parameters {
    /// Reports each entry in turn.
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>);

    /// Hands over the same numbers in the same order. Adjacent blocks may be merged.
    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>));

    /// Every entry with its name, such as `matern52.lengthscale[1]`.
    fn parameters(&self) -> Vec<(String, Entry<'_>)> {
        let mut entries = Vec::new();
        Walk::run(self, true, |name, entry| entries.push((name.to_owned(), entry)));
        entries
    }

    /// The parameter with this name.
    fn parameter(&self, name: &str) -> Result<&Param, KernelError> {
        find(self, name).map(|(_, param)| param)
    }

    /// Replaces the parameter with this name, to give it another value, bounds or a prior, or to
    /// fix it.
    fn set_parameter(&mut self, name: &str, param: Param) -> Result<(), KernelError> {
        let (wanted, _) = find(self, name)?;
        let mut position = 0;
        self.walk_mut(&mut |entry| {
            if let EntryMut::Param(old) = entry {
                if position == wanted {
                    param.clone().replace(old);
                }
                position += 1;
            }
        });
        Ok(())
    }

    /// Forgets what was learned about each parameter that began as automatic, so that it starts from
    /// the data again.
    fn forget(&mut self) {
        self.walk_mut(&mut |entry| {
            if let EntryMut::Param(param) = entry {
                param.forget();
            }
        });
    }

    /// The length of the full layout.
    fn parameter_count(&self) -> usize {
        let mut count = 0;
        Walk::run(self, false, |_, entry| count += entry.extent().0);
        count
    }

    /// Every value, in the full layout.
    fn values(&self) -> Vec<f64> {
        let mut all = Vec::new();
        Walk::run(self, false, |_, entry| match entry {
            Entry::Param(param) => all.push(param.value()),
            Entry::Block { values, .. } => all.extend(values),
        });
        all
    }

    /// The free vector.
    fn free_values(&self) -> Vec<f64> {
        let mut free = Vec::new();
        Walk::run(self, false, |_, entry| match entry {
            Entry::Param(param) if !param.is_fixed() => free.push(param.free()),
            Entry::Block { values, fixed: false, .. } => free.extend(values),
            _ => {}
        });
        free
    }

    /// The role of each entry of the free vector.
    fn free_roles(&self) -> Vec<Role> {
        let mut roles = Vec::new();
        Walk::roles(self, |role, entry| roles.resize(roles.len() + entry.free_len(), role));
        roles
    }

    /// For each entry of the free vector, whether it is a weight that weight decay is meant for.
    fn decay_mask(&self) -> Vec<bool> {
        let mut mask = Vec::new();
        Walk::run(self, false, |_, entry| {
            mask.resize(
                mask.len() + entry.free_len(),
                matches!(entry, Entry::Block { decays: true, .. }),
            )
        });
        mask
    }

    /// Moves to a point of the free vector.
    ///
    /// # Panics
    /// If `free` is shorter than [`Self::free_values`].
    fn set_free_values(&mut self, free: &[f64]) {
        let mut at = 0;
        self.walk_mut(&mut |entry| match entry {
            EntryMut::Param(param) if !param.is_fixed() => {
                param.set_free(free[at]);
                at += 1;
            }
            EntryMut::Block { values, fixed: false } => {
                values.copy_from_slice(&free[at..][..values.len()]);
                at += values.len();
            }
            _ => {}
        });
    }

    /// Turns a gradient in the full layout into one by the free vector, at the point `free`.
    ///
    /// # Panics
    /// If a slice is shorter than its layout.
    fn free_gradient(&self, free: &[f64], full: &[f64], out: &mut [f64]) {
        let mut from = 0;
        let mut to = 0;
        Walk::run(self, false, |_, entry| {
            let (len, fixed) = entry.extent();
            if !fixed {
                out[to..][..len].copy_from_slice(&full[from..][..len]);
                if let Entry::Param(param) = entry {
                    out[to] *= param.at_free(free[to]).1;
                }
                to += len;
            }
            from += len;
        });
    }

    /// The log-density of the priors, each of whose derivatives is handed to `slope` with its
    /// position in the full layout.
    fn log_prior(&self, slope: &mut dyn FnMut(usize, f64)) -> f64 {
        let mut total = 0.0;
        let mut at = 0;
        Walk::run(self, false, |_, entry| {
            if let Entry::Param(param) = entry {
                let (value, derivative) = param.log_prior();
                total += value;
                slope(at, derivative);
            }
            at += entry.extent().0;
        });
        total
    }

    /// `Ok` if every value is usable, and otherwise an error that names the first that is not.
    fn validate(&self) -> Result<(), KernelError> {
        let problem = |entry: Entry<'_>| match entry {
            Entry::Param(param) => param.problem().map(|problem| (param.value(), problem)),
            Entry::Block { values, .. }
                if values.iter().fold(true, |all, v| all & v.is_finite()) =>
            {
                None
            }
            Entry::Block { values, .. } => {
                values.iter().find(|v| !v.is_finite()).map(|&v| (v, "must be finite"))
            }
        };
        let mut sound = true;
        Walk::run(self, false, |_, entry| sound &= problem(entry).is_none());
        if sound {
            return Ok(());
        }
        self.parameters().into_iter().try_for_each(|(name, entry)| match problem(entry) {
            Some((value, problem)) => Err(KernelError::InvalidParameter { name, value, problem }),
            None => Ok(()),
        })
    }
}

/// A parameter by name, with its place among the named numbers.
fn find<'a, P: Parameters + ?Sized>(
    set: &'a P,
    name: &str,
) -> Result<(usize, &'a Param), KernelError> {
    let mut known = Vec::new();
    for (own, entry) in set.parameters() {
        match entry {
            Entry::Param(param) if own == name => return Ok((known.len(), param)),
            Entry::Param(_) => known.push(own),
            Entry::Block { .. } => {}
        }
    }
    Err(KernelError::UnknownParameter { name: name.to_owned(), known })
}
