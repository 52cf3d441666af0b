//! The modules of gp-models form layers, so that no two depend on each other.

use std::fs;
use std::path::Path;

/// Each may name only those before it.
const LAYERS: [&str; 26] = [
    "error",
    "file",
    "memory",
    "data",
    "copies",
    "nearby",
    "outliers",
    "normal",
    "watch",
    "likelihood",
    "observation",
    "inference",
    "sites",
    "model",
    "objective",
    "posterior",
    "training",
    "uncertainty",
    "batches",
    "deep",
    "any",
    "fit",
    "validation",
    "saved",
    "recipe",
    "automatic",
];

fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

#[test]
fn no_module_names_one_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in fs::read_dir(source).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "lib" {
            continue;
        }
        let layer =
            LAYERS.iter().position(|name| *name == module).expect("every module has a layer");
        for rest in code(&path).split("crate::").skip(1) {
            let named = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            assert!(LAYERS[..=layer].contains(&named), "{module} names crate::{rest:.40}");
        }
    }
}
