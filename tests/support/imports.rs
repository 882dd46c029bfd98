//! Which files of the library use which, with every re-export followed to the file that defines the name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemUse, UseTree, Visibility};

type Segments = Vec<String>;
pub(crate) type Graph = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    children: Vec<String>,
    /// What each name of a `use` stands for.
    aliases: BTreeMap<String, Segments>,
    /// The paths in its code and in its private imports. A re-export alone is no dependency.
    paths: BTreeSet<Segments>,
}

impl Module {
    fn add_use(&mut self, tree: &UseTree, mut path: Segments, is_private: bool) {
        let (name, alias) = match tree {
            UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                return self.add_use(&inner.tree, path, is_private);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, path.clone(), is_private);
                }
                return;
            }
            UseTree::Glob(_) => return self.paths.extend(is_private.then_some(path)),
            UseTree::Name(leaf) => (leaf.ident.to_string(), None),
            UseTree::Rename(leaf) => (leaf.ident.to_string(), Some(leaf.rename.to_string())),
        };
        path.extend(Some(name).filter(|name| name != "self"));
        self.paths.extend(is_private.then(|| path.clone()));
        self.aliases.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    let Ok(list) = attribute.meta.require_list() else { return false };
    let condition = list.tokens.to_string();
    list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all (test ,"))
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(inner) if inner.attrs.iter().any(is_for_tests) => {}
            Item::Mod(inner) if inner.content.is_none() => self.children.push(inner.ident.to_string()),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(&item.tree, Vec::new(), matches!(item.vis, Visibility::Inherited));
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

struct Modules(BTreeMap<Segments, Module>);

impl Modules {
    fn read(&mut self, name: Segments, file: PathBuf) {
        let mut module = Module { file, ..Module::default() };
        module.visit_file(&syn::parse_file(&std::fs::read_to_string(&module.file).unwrap()).unwrap());
        for child in &module.children {
            let folder = module.file.with_file_name(child);
            let file = if folder.is_dir() { folder.join("mod.rs") } else { folder.with_extension("rs") };
            self.read([&name[..], std::slice::from_ref(child)].concat(), file);
        }
        self.0.insert(name, module);
    }

    /// The module that defines what `path` names in the module `from`. It is `from` for a name of another crate.
    fn resolve(&self, from: &[String], path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return from.to_vec() };
        let module = &self.0[from];
        match (first.as_str(), module.aliases.get(first)) {
            ("crate", _) => self.resolve(&[], rest),
            ("self", _) => self.resolve(from, rest),
            ("super", _) => self.resolve(&from[..from.len() - 1], rest),
            _ if module.children.contains(first) => self.resolve(&[from, &path[..1]].concat(), rest),
            (_, Some(target)) if target[0] != *first => self.resolve(from, &[target, rest].concat()),
            _ => from.to_vec(),
        }
    }
}

pub(crate) fn graph(root: &Path) -> Graph {
    let mut modules = Modules(BTreeMap::new());
    modules.read(Vec::new(), root.to_owned());
    let imports_of = |(name, module): (&Segments, &Module)| {
        // A path of one segment may be a variable that has the name of a child module.
        let paths = module.paths.iter().filter(|path| path.len() > 1 || !module.children.contains(&path[0]));
        let files = paths.map(|path| modules.0[&modules.resolve(name, path)].file.clone());
        (module.file.clone(), files.filter(|file| *file != module.file).collect())
    };
    modules.0.iter().map(imports_of).collect()
}

/// The shortest way from `start` back to itself.
pub(crate) fn cycle_through<'a>(graph: &'a Graph, start: &'a PathBuf) -> Option<Vec<&'a PathBuf>> {
    let mut seen = BTreeSet::new();
    let mut ways = std::collections::VecDeque::from([vec![start]]);
    while let Some(way) = ways.pop_front() {
        for next in &graph[way[way.len() - 1]] {
            if next == start {
                return Some(way);
            } else if seen.insert(next) {
                ways.push_back([&way[..], &[next]].concat());
            }
        }
    }
    None
}
