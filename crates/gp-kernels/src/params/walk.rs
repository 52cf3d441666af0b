use std::fmt::Display;

use super::{Param, Parameters, Role};

/// What a traversal meets.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    /// One named number.
    Param(&'a Param),
    /// A run of unconstrained numbers, such as a layer's weights.
    Block {
        /// The numbers.
        values: &'a [f64],
        /// Whether training leaves them alone.
        fixed: bool,
        /// Whether weight decay is meant for them.
        decays: bool,
    },
}

/// What a traversal that changes values meets.
#[derive(Debug)]
pub enum EntryMut<'a> {
    /// One named number.
    Param(&'a mut Param),
    /// A run of unconstrained numbers.
    Block {
        /// The numbers.
        values: &'a mut [f64],
        /// Whether training leaves them alone.
        fixed: bool,
    },
}

impl Entry<'_> {
    /// How many entries of the free vector it has.
    pub fn free_len(self) -> usize {
        let (len, fixed) = self.extent();
        if fixed { 0 } else { len }
    }

    /// How many numbers the entry holds, and whether they are fixed.
    pub fn extent(self) -> (usize, bool) {
        match self {
            Self::Param(param) => (1, param.is_fixed()),
            Self::Block { values, fixed, .. } => (values.len(), fixed),
        }
    }
}

/// A traversal in progress, which keeps track of names.
pub struct Walk<'a, 'f> {
    /// Absent where nobody reads the names, which is every training step.
    names: Option<Names>,
    role: Role,
    visit: &'f mut dyn FnMut(&str, Role, Entry<'a>),
}

#[derive(Default)]
struct Names {
    path: String,
    scopes: Vec<String>,
}

impl<'a> Walk<'a, '_> {
    pub(crate) fn run<P: Parameters + ?Sized>(
        set: &'a P,
        named: bool,
        mut visit: impl FnMut(&str, Entry<'a>),
    ) {
        let visit = &mut |name: &str, _, entry| visit(name, entry);
        set.walk(&mut Walk { names: named.then(Names::default), role: Role::Other, visit });
    }

    /// Visits each entry of `set` with its role.
    pub fn roles<P: Parameters + ?Sized>(set: &'a P, mut visit: impl FnMut(Role, Entry<'a>)) {
        let visit = &mut |_: &str, role, entry| visit(role, entry);
        set.walk(&mut Walk { names: None, role: Role::Other, visit });
    }

    /// Walks `inner`, whose entries have this role.
    pub fn role(&mut self, role: Role, inner: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.role, role);
        inner(self);
        self.role = outer;
    }

    /// Reports an entry under the current name.
    pub fn entry(&mut self, entry: Entry<'a>) {
        (self.visit)(self.names.as_ref().map_or("", |names| &names.path), self.role, entry);
    }

    /// Walks `inner` with `name` appended to the current name. A second `rbf` becomes `rbf_2`.
    pub fn scope(&mut self, name: impl Display, inner: impl FnOnce(&mut Self)) {
        let Some(names) = &mut self.names else { return inner(self) };
        let outer = names.path.len();
        let name = name.to_string();
        if outer > 0 && !name.starts_with('[') {
            names.path.push('.');
        }
        names.path += &name;
        let earlier = names.scopes.iter().filter(|scope| **scope == names.path).count();
        names.scopes.push(names.path.clone());
        if earlier > 0 {
            names.path += &format!("_{}", earlier + 1);
        }
        inner(self);
        if let Some(names) = &mut self.names {
            names.path.truncate(outer);
        }
    }
}

impl Parameters for Param {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        walk.entry(Entry::Param(self));
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        visit(EntryMut::Param(self));
    }
}

/// Several items are named `[0]`, `[1]` and so on; a single one goes without.
impl<P: Parameters> Parameters for Vec<P> {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        if let [only] = &self[..] {
            return only.walk(walk);
        }
        for (i, item) in self.iter().enumerate() {
            walk.scope(format_args!("[{i}]"), |walk| item.walk(walk));
        }
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        self.iter_mut().for_each(|item| item.walk_mut(visit));
    }
}

impl<P: Parameters> Parameters for Option<P> {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        self.iter().for_each(|item| item.walk(walk));
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        self.iter_mut().for_each(|item| item.walk_mut(visit));
    }
}

/// Implements [`Parameters`] by listing a struct's fields, in the order that gradients use.
///
/// `as "name"` puts them all under one name, a field marked `..` adds no name of its own, and
/// generics go first, in brackets. A field may be followed by a colon and its [`Role`].
///
/// ```
/// use gp_kernels::{Param, Parameters, parameters};
///
/// struct Ramp { slope: Param, knots: Vec<Param> }
/// parameters!(Ramp as "ramp" { slope: Variance, knots });
///
/// let ramp = Ramp { slope: 1.0.into(), knots: vec![2.0.into(), 3.0.into()] };
/// let names: Vec<String> = ramp.parameters().into_iter().map(|(name, _)| name).collect();
/// assert_eq!(names, ["ramp.slope", "ramp.knots[0]", "ramp.knots[1]"]);
/// ```
#[macro_export]
macro_rules! parameters {
    ([$($generics:tt)*] $type:ty $(as $name:literal)? { $($fields:tt)* }) => {
        impl<$($generics)*> $crate::Parameters for $type {
            #[allow(unused_variables)]
            fn walk<'a>(&'a self, walk: &mut $crate::params::Walk<'a, '_>) {
                let fields = |walk: &mut $crate::params::Walk<'a, '_>| {
                    $crate::parameters!(@walk self walk $($fields)*);
                };
                $(let fields = |walk: &mut $crate::params::Walk<'a, '_>| walk.scope($name, fields);)?
                fields(walk);
            }

            #[allow(unused_variables)]
            fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut($crate::params::EntryMut<'a>)) {
                $crate::parameters!(@walk_mut self visit $($fields)*);
            }
        }
    };
    (@$mode:ident $self:ident $walk:ident) => {};
    (@walk $self:ident $walk:ident ..$field:tt $(, $($rest:tt)*)?) => {
        $crate::Parameters::walk(&$self.$field, $walk);
        $crate::parameters!(@walk $self $walk $($($rest)*)?);
    };
    (@walk $self:ident $walk:ident $field:ident: $role:ident $(, $($rest:tt)*)?) => {
        $walk.role($crate::Role::$role, |walk| {
            $crate::parameters!(@walk $self walk $field);
        });
        $crate::parameters!(@walk $self $walk $($($rest)*)?);
    };
    (@walk $self:ident $walk:ident $field:ident $(, $($rest:tt)*)?) => {
        $walk.scope(stringify!($field), |walk| $crate::Parameters::walk(&$self.$field, walk));
        $crate::parameters!(@walk $self $walk $($($rest)*)?);
    };
    (@walk_mut $self:ident $visit:ident .. $($rest:tt)*) => {
        $crate::parameters!(@walk_mut $self $visit $($rest)*);
    };
    (@walk_mut $self:ident $visit:ident $field:tt $(: $role:ident)? $(, $($rest:tt)*)?) => {
        $crate::Parameters::walk_mut(&mut $self.$field, $visit);
        $crate::parameters!(@walk_mut $self $visit $($($rest)*)?);
    };
    ($type:ty $(as $name:literal)? { $($fields:tt)* }) => {
        $crate::parameters!([] $type $(as $name)? { $($fields)* });
    };
}
