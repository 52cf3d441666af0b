use std::fmt;

use crate::{Kernel, Param};

/// A kernel's name with whatever the user set on it, as in `periodic(period=fixed(1))`.
pub(super) struct Call {
    name: &'static str,
    arguments: Vec<String>,
}

impl Call {
    pub fn new(name: &'static str) -> Self {
        Self { name, arguments: Vec::new() }
    }

    pub fn flag(mut self, text: impl fmt::Display, shown: bool) -> Self {
        self.arguments.extend(shown.then(|| text.to_string()));
        self
    }

    pub fn param(self, name: &str, param: &Param) -> Self {
        self.params(name, std::slice::from_ref(param))
    }

    pub fn params(self, name: &str, params: &[Param]) -> Self {
        match params.iter().map(Param::as_given).collect::<Option<Vec<String>>>().as_deref() {
            None => self,
            Some([only]) => self.flag(format_args!("{name}={only}"), true),
            Some(each) => self.flag(format_args!("{name}=[{}]", each.join(", ")), true),
        }
    }

    pub fn write(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        if self.arguments.is_empty() {
            Ok(())
        } else {
            write!(f, "({})", self.arguments.join(", "))
        }
    }
}

/// A kernel's text, in brackets if one of `looser` stands at its top level.
pub(super) fn operand(kernel: &dyn Kernel, looser: &[char]) -> String {
    let text = kernel.to_string();
    let mut depth = 0;
    let exposed = text.chars().any(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && looser.contains(&c)
    });
    if exposed { format!("({text})") } else { text }
}
