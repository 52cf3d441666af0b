//! [`AnyKernel`], to and from its record.
//!
//! Readers limit how deeply a file may nest, serde_json to 128 levels. A deeper kernel is written as a
//! flat list of its nodes, in which each comes before its children and holds a blank for each of them.

use gp_kernels::*;
use gp_nn::Mlp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::any::{AnyKernel, with_variants};
use crate::deep::Deep;

/// Each takes two of a reader's levels, which leaves half of them for whatever holds the kernel.
const MOST_NESTED: usize = 32;

/// Every use of a kernel recurses over it, and a thread's stack holds this depth with room to spare.
const MOST_DEPTH: usize = 1000;
const TOO_DEEP: &str = "a saved kernel may nest at most 1,000 deep; put many terms in one `Sum`";

macro_rules! records {
    ($($first:ident($first_type:ty)),*; $($later:ident($later_type:ty)),*) => {
        #[derive(Serialize)]
        #[serde(rename = "AnyKernel", rename_all = "snake_case")]
        enum Written<'a> {
            $($first(&'a $first_type),)*
            Flat(Vec<AnyKernel>),
            $($later(&'a $later_type),)*
        }

        #[derive(Deserialize)]
        #[serde(rename = "AnyKernel", rename_all = "snake_case")]
        enum Read {
            $($first(Box<$first_type>),)*
            Flat(Vec<AnyKernel>),
            $($later(Box<$later_type>),)*
        }

        impl Serialize for AnyKernel {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let record = match self {
                    _ if is_deeper(self, MOST_DEPTH) => return Err(ser::Error::custom(TOO_DEEP)),
                    _ if is_deeper(self, MOST_NESTED) => Written::Flat(flatten(self.clone())),
                    $(Self::$first(kernel) => Written::$first(kernel),)*
                    $(Self::$later(kernel) => Written::$later(kernel),)*
                };
                record.serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for AnyKernel {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match Read::deserialize(deserializer)? {
                    Read::Flat(nodes) => assemble(nodes).map_err(de::Error::custom),
                    $(Read::$first(kernel) => Ok(Self::$first(kernel)),)*
                    $(Read::$later(kernel) => Ok(Self::$later(kernel)),)*
                }
            }
        }
    };
}
with_variants!(records);

fn is_deeper(kernel: &AnyKernel, depth: usize) -> bool {
    depth == 0 || kernel.children().iter().any(|child| is_deeper(child, depth - 1))
}

fn flatten(kernel: AnyKernel) -> Vec<AnyKernel> {
    let mut nodes = Vec::new();
    let mut waiting = vec![kernel];
    while let Some(mut node) = waiting.pop() {
        let children = node.children_mut().iter_mut().rev();
        waiting.extend(children.map(|child| std::mem::replace(child, Sum(Vec::new()).into())));
        nodes.push(node);
    }
    nodes
}

fn assemble(nodes: Vec<AnyKernel>) -> Result<AnyKernel, &'static str> {
    const UNEVEN: &str = "the kernel's nodes do not make up one kernel";
    let mut finished: Vec<(AnyKernel, usize)> = Vec::new();
    for mut node in nodes.into_iter().rev() {
        let mut depth = 1;
        for blank in node.children_mut() {
            let (child, child_depth) = finished.pop().ok_or(UNEVEN)?;
            *blank = child;
            depth = depth.max(child_depth + 1);
        }
        if depth > MOST_DEPTH {
            return Err(TOO_DEEP);
        }
        finished.push((node, depth));
    }
    let [(kernel, _)] = finished.try_into().map_err(|_| UNEVEN)?;
    Ok(kernel)
}
