//! Puts each block of Rust in the README and the manual into a copy of `frame.rs`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = Path::new("../..");
    let mut pages = vec![root.join("README.md")];
    for entry in fs::read_dir(root.join("docs"))? {
        pages.extend(Some(entry?.path()).filter(|page| page.extension().is_some_and(|it| it == "md")));
    }
    let (frame, folder) =
        (include_str!("frame.rs"), PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")));
    let mut modules = String::new();
    for page in pages {
        let text = fs::read_to_string(&page)?;
        for (start, _) in text.match_indices("```rust") {
            let code = text[start..].lines().skip(1).take_while(|line| line.trim() != "```");
            // The compiler's errors then name the page and the line on which the block starts.
            let stem =
                page.file_stem().unwrap_or_default().to_string_lossy().to_lowercase().replace('-', "_");
            let name = format!("{stem}_line_{}", text[..start].matches('\n').count() + 1);
            let file = folder.join(&name).with_extension("rs");
            fs::write(
                &file,
                frame.replace("// The example goes here.", &code.collect::<Vec<_>>().join("\n")),
            )?;
            modules += &format!("#[path = {file:?}]\nmod {name};\n");
        }
    }
    assert!(!modules.is_empty(), "found no Rust in the manual");
    println!("cargo::rerun-if-changed=../../README.md\ncargo::rerun-if-changed=../../docs");
    fs::write(folder.join("modules.rs"), modules)
}
