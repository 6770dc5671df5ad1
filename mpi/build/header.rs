//! Writes `mpi.h`.

use crate::table::{Abi, Constant, Function, HANDLES, Parameter, Section, TOOL_HANDLES, Type};

/// Functions that MPI-3 removed, each with the one that took its place and its arguments.
const RENAMED: [(&str, &str); 4] = [
    ("Address", "Get_address"),
    ("Type_hindexed", "Type_create_hindexed"),
    ("Type_hvector", "Type_create_hvector"),
    ("Type_struct", "Type_create_struct"),
];

pub fn render(abi: &Abi) -> String {
    let (enums, macros): (Vec<_>, Vec<_>) = abi.constants.iter().partition(|list| is_enum(list));
    include_str!("../abi/mpi.h.in")
        .replace("@HANDLES@", &handles())
        .replace("@ENUMS@", &paragraphs(enums.into_iter().map(enumeration)))
        .replace("@CALLBACKS@", &lines(abi.callbacks.iter().map(callback)))
        .replace("@MACROS@", &paragraphs(macros.into_iter().map(definitions)))
        .replace("@FUNCTIONS@", &paragraphs(abi.chapters.iter().map(chapter)))
        .replace("@ALIASES@", &aliases())
}

fn lines(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join("\n")
}

fn paragraphs(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join("\n\n")
}

fn handles() -> String {
    let kinds = HANDLES.into_iter().map(|(kind, _)| kind).chain(TOOL_HANDLES);
    lines(kinds.map(|kind| format!("typedef struct MPI_ABI_{kind}* MPI_{kind};")))
}

fn is_enum(list: &Section<Constant>) -> bool {
    list.heading == "error" || list.heading.starts_with("enum")
}

fn enumeration(list: &Section<Constant>) -> String {
    let member = |Constant { name, value, .. }: &Constant| format!("    {name} = {value}");
    let members = list.items.iter().map(member).collect::<Vec<_>>().join(",\n");
    match list.heading.strip_prefix("enum ") {
        Some(name) => format!("typedef enum MPI_{name} {{\n{members}\n}} MPI_{name};"),
        None => format!("enum {{\n{members}\n}};"),
    }
}

fn definitions(list: &Section<Constant>) -> String {
    lines(list.items.iter().map(|Constant { name, value, .. }| match list.heading {
        "macro" => format!("#define {name} {value}"),
        kind => format!("#define {name} (({}){value})", spell(Type::new(kind))),
    }))
}

fn callback(function: &Function) -> String {
    format!("typedef {};", prototype(function, "MPI"))
}

fn chapter(chapter: &Section<Function>) -> String {
    let both = |function| ["MPI", "PMPI"].map(|prefix| prototype(function, prefix) + ";");
    format!("/* {} */\n{}", chapter.heading, lines(chapter.items.iter().flat_map(both)))
}

fn prototype(function: &Function, prefix: &str) -> String {
    let declare =
        |Parameter { kind, name, brackets }: &_| format!("{} {name}{brackets}", spell(*kind));
    let mut parameters: Vec<_> = function.parameters.iter().map(declare).collect();
    if function.variadic {
        parameters.push("...".into());
    } else if parameters.is_empty() {
        parameters.push("void".into());
    }
    let returns = spell(Type::new(function.returns.unwrap_or("int")));
    format!("{returns} {prefix}_{}({})", function.name, parameters.join(", "))
}

fn spell(kind: Type) -> String {
    let qualifier = if kind.constant { "const " } else { "" };
    let prefix = if kind.is_builtin() { "" } else { "MPI_" };
    format!("{qualifier}{prefix}{}{}", kind.base, "*".repeat(kind.stars))
}

fn aliases() -> String {
    let conversions = HANDLES.into_iter().flat_map(|(_, kind)| {
        [("c2f", "toint"), ("f2c", "fromint")]
            .map(|(old, new)| (format!("{kind}_{old}"), format!("{kind}_{new}")))
    });
    let renamed = RENAMED.map(|(old, new)| (old.to_owned(), new.to_owned()));
    lines(conversions.chain(renamed).flat_map(|(old, new)| {
        ["MPI", "PMPI"].map(|prefix| format!("#define {prefix}_{old} {prefix}_{new}"))
    }))
}
