//! The folders of `src/` import each other in one direction, and no files import each other in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Attribute, Item, UseTree, visit::Visit};

/// Each may import only those before it.
const ORDER: &[&str] = &[
    "json",
    "redact",
    "timer",
    "dsh",
    "process",
    "config",
    "logging",
    "fit",
    "driver",
    "hub",
    "protocols",
    "routing",
    "session",
    "backends",
    "server",
    "commands",
];

/// What a folder must not know, although it comes earlier.
const STRANGERS: &[(&str, &[&str])] = &[
    ("process", &["dsh"]),
    ("fit", &["process", "config", "logging"]),
    ("routing", &["hub", "protocols"]),
    ("session", &["hub", "protocols", "process"]),
    ("backends", &["routing", "session"]),
    ("server", &["hub", "protocols"]),
    ("commands", &["hub", "protocols"]),
];

/// A path from the crate's root.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    /// Each import, under the name that it has in this module.
    imports: BTreeMap<String, Name>,
    /// The imports that are not merely passed on.
    used: Vec<Name>,
    children: BTreeSet<String>,
}

struct Crate(BTreeMap<Name, Module>);

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes
        .iter()
        .filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

fn leaves(tree: &UseTree, mut path: Name) -> Vec<Name> {
    match tree {
        UseTree::Path(step) => {
            path.push(step.ident.to_string());
            return leaves(&step.tree, path);
        }
        UseTree::Group(group) => {
            return group
                .items
                .iter()
                .flat_map(|tree| leaves(tree, path.clone()))
                .collect();
        }
        UseTree::Name(leaf) if leaf.ident == "self" => {}
        UseTree::Name(leaf) => path.push(leaf.ident.to_string()),
        UseTree::Rename(leaf) => path.push(leaf.ident.to_string()),
        UseTree::Glob(_) => {}
    }
    vec![path]
}

/// Paths in code that are written out from `crate` or `super`.
#[derive(Default)]
struct Written(Vec<Name>);

impl Visit<'_> for Written {
    fn visit_path(&mut self, path: &syn::Path) {
        let name: Name = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string())
            .collect();
        if name.len() > 1 && ["crate", "super"].contains(&name[0].as_str()) {
            self.0.push(name);
        }
        syn::visit::visit_path(self, path);
    }
}

impl Crate {
    fn read() -> Self {
        let mut all = Self(BTreeMap::new());
        all.add(
            Name::new(),
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lib.rs"),
        );
        all
    }

    fn add(&mut self, name: Name, file: &Path) {
        let items = syn::parse_file(&fs::read_to_string(file).unwrap())
            .unwrap()
            .items;
        let mut module = Module::default();
        let mut imports = Vec::new();
        let mut written = Written::default();
        for item in &items {
            match item {
                Item::Mod(child) if is_for_tests(&child.attrs) => {}
                Item::Fn(function) if is_for_tests(&function.attrs) => {}
                Item::Mod(child) => drop(module.children.insert(child.ident.to_string())),
                Item::Use(import) => imports.push(import),
                item => written.visit_item(item),
            }
        }
        for import in imports {
            for path in leaves(&import.tree, Name::new()) {
                let Some(path) = module.absolute(&name, &path) else {
                    continue;
                };
                module
                    .imports
                    .insert(path.last().unwrap().clone(), path.clone());
                module.used.push(path);
            }
        }
        let written: Vec<_> = written
            .0
            .iter()
            .filter_map(|path| module.absolute(&name, path))
            .collect();
        module.used.extend(written);
        for child in &module.children {
            let beside = match file.file_stem().unwrap().to_str().unwrap() {
                "lib" | "mod" => file.with_file_name(child),
                stem => file.with_file_name(stem).join(child),
            };
            let places = [beside.with_extension("rs"), beside.join("mod.rs")];
            // A module with a `#[path]` for each system is in neither place.
            let child = [name.as_slice(), std::slice::from_ref(child)].concat();
            match places.iter().find(|place| place.exists()) {
                Some(place) => self.add(child, place),
                None => drop(self.0.insert(child, Module::default())),
            }
        }
        self.0.insert(name, module);
    }

    /// The module that defines `path`, however often that is passed on.
    fn home_of(&self, path: &[String]) -> Name {
        let length = (0..=path.len())
            .rfind(|&length| self.0.contains_key(&path[..length]))
            .unwrap();
        let (module, rest) = path.split_at(length);
        match rest
            .first()
            .and_then(|item| self.0[module].imports.get(item))
        {
            Some(source) if source != path => self.home_of(source),
            _ => module.into(),
        }
    }

    fn needs(&self, name: &Name) -> BTreeSet<Name> {
        let homes = self.0[name].used.iter().map(|path| self.home_of(path));
        homes.filter(|home| home != name).collect()
    }

    fn reaches(&self, start: &Name) -> BTreeSet<Name> {
        let mut reached = BTreeSet::new();
        let mut next = Vec::from_iter(self.needs(start));
        while let Some(name) = next.pop() {
            if reached.insert(name.clone()) {
                next.extend(self.needs(&name));
            }
        }
        reached
    }
}

impl Module {
    /// `None` for another crate's.
    fn absolute(&self, own: &[String], path: &[String]) -> Option<Name> {
        let (first, rest) = path.split_first()?;
        match first.as_str() {
            "crate" => Some(rest.into()),
            "self" => Some([own, rest].concat()),
            "super" => Some([&own[..own.len() - 1], rest].concat()),
            child if self.children.contains(child) => Some([own, path].concat()),
            _ => None,
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let all = Crate::read();
    assert!(all.0.len() > 100);
    let in_circles = all
        .0
        .keys()
        .filter(|name| all.reaches(name).contains(*name));
    assert_eq!(
        Vec::from_iter(in_circles.map(|name| name.join("::"))),
        [""; 0]
    );
}

#[test]
fn a_folder_imports_only_those_that_it_may_know() {
    let all = Crate::read();
    let rank = |name: &Name| ORDER.iter().position(|folder| *folder == name[0]).unwrap();
    let mut faults = Vec::new();
    for name in all.0.keys().filter(|name| !name.is_empty()) {
        for needed in all.needs(name) {
            let is_stranger = STRANGERS
                .iter()
                .any(|(folder, others)| *folder == name[0] && others.contains(&needed[0].as_str()));
            let is_in_a_backend = |name: &Name| name[0] == "backends" && name.len() > 1;
            let is_other_backend =
                is_in_a_backend(&needed) && name.len() > 1 && name[..2] != needed[..2];
            if rank(&needed) > rank(name) || is_stranger || is_other_backend {
                faults.push(format!("{} imports {}", name.join("::"), needed.join("::")));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}
