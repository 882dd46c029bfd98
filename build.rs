//! Copies the manual's pages for rustdoc, with their links pointed at its pages.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=docs");
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    for entry in fs::read_dir("docs")? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "md") {
            let page = fs::read_to_string(entry.path())?;
            fs::write(Path::new(&out).join(entry.file_name()), for_rustdoc(&page))?;
        }
    }
    Ok(())
}

fn for_rustdoc(page: &str) -> String {
    let mut result = String::new();
    let mut rest = page;
    while let Some((before, after)) = rest.split_once("](")
        && let Some((before, label)) = before.rsplit_once('[')
        && let Some((target, after)) = after.split_once(')')
    {
        let (file, section) = target.split_at(target.find('#').unwrap_or(target.len()));
        result += &match file.strip_suffix(".md") {
            _ if file.is_empty() || file.contains("://") => format!("{before}[{label}]({target})"),
            Some(name) if !name.contains('/') => {
                format!("{before}[{label}](../{}/index.html{section})", name.replace('-', "_"))
            }
            // Rustdoc has neither the other files of the repository nor the images.
            _ => before.strip_suffix('!').map_or_else(|| format!("{before}{label}"), str::to_owned),
        };
        rest = after;
    }
    result + rest
}
