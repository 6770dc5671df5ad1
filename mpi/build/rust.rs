//! Writes the Rust side of the ABI: its types and constants, and the exported functions.

use crate::bindings::{Binding, Bindings};
use crate::table::{Abi, Constant, Function, HANDLES, Parameter, Section, TOOL_HANDLES, Type};

/// The text that `src/abi.rs` includes.
pub fn declarations(abi: &Abi) -> String {
    let handles = HANDLES.map(|(kind, _)| {
        let null = format!("MPI_{}_NULL", kind.to_uppercase());
        format!("handle_type!(MPI_{kind}, {null});\n")
    });
    let tool_handles = TOOL_HANDLES.map(|kind| format!("pub type MPI_{kind} = usize;\n"));
    let mut text = handles.concat() + &tool_handles.concat();
    text.extend(abi.callbacks.iter().map(callback));
    text.extend(abi.constants.iter().map(constants));
    text
}

fn callback(function: &Function) -> String {
    let rest = if function.variadic { "..." } else { "" };
    let returns = if function.returns.is_none() { " -> c_int" } else { "" };
    let (name, list) = (&function.name, parameters(function));
    format!("pub type MPI_{name} = unsafe extern \"C\" fn({list}{rest}){returns};\n")
}

fn constants(list: &Section<Constant>) -> String {
    let kind = match list.heading.split(' ').next() {
        Some("macro" | "enum" | "error") => Type::new("int"),
        _ => Type::new(list.heading),
    };
    let mut text: String = list.items.iter().map(|item| constant(item, kind)).collect();
    if let Some(name) = list.heading.strip_prefix("enum ") {
        text += &format!("pub type MPI_{name} = c_int;\n");
    } else if list.heading == "error" {
        let row = |Constant { name, text, .. }: &_| format!("({name}, {name:?}, {text:?}),\n");
        let rows: String = list.items.iter().map(row).collect();
        text += &format!("pub const ERROR_CLASSES: &[(c_int, &str, &str)] = &[{rows}];\n");
    } else if is_handle(kind) {
        let row = |Constant { name, .. }: &_| format!("({name}, {name:?}),\n");
        let rows: String = list.items.iter().map(row).collect();
        let table = format!("pub const PREDEFINED: &[(Self, &str)] = &[{rows}];");
        text += &format!("impl {} {{ {table} }}\n", spell(kind));
    }
    text
}

fn constant(Constant { name, value, .. }: &Constant, kind: Type) -> String {
    let value = if kind.is_callback() {
        format!("Callback::marker({value})")
    } else if kind.stars > 0 {
        format!("std::ptr::without_provenance_mut({value})")
    } else if is_handle(kind) {
        format!("{}({value})", spell(kind))
    } else {
        value.to_string()
    };
    format!("pub const {name}: {} = {value};\n", spell(kind))
}

fn is_handle(kind: Type) -> bool {
    HANDLES.iter().any(|(name, _)| *name == kind.base)
}

fn spell(kind: Type) -> String {
    let base = format!("{}_{}", if kind.is_builtin() { "c" } else { "MPI" }, kind.base);
    if kind.is_callback() {
        return format!("Callback<{base}>");
    }
    if kind.stars == 0 {
        return base;
    }
    let innermost = if kind.constant { "*const " } else { "*mut " };
    format!("{}{innermost}{base}", "*mut ".repeat(kind.stars - 1))
}

fn parameters(function: &Function) -> String {
    let declare = |&Parameter { kind, name, brackets }: &_| match brackets {
        "" => format!("r#{name}: {}, ", spell(kind)),
        "[]" => format!("r#{name}: {}, ", spell(Type { stars: kind.stars + 1, ..kind })),
        "[][3]" => format!("r#{name}: *mut [{}; 3], ", spell(kind)),
        _ => panic!("{name}{brackets} has no Rust spelling"),
    };
    function.parameters.iter().map(declare).collect()
}

/// The text that `src/entry.rs` includes.
pub fn entries(abi: &Abi, bindings: &Bindings) -> String {
    abi.functions().map(|function| entry(function, bindings.of(function))).collect()
}

fn entry(function: &Function, binding: Option<Binding>) -> String {
    let name = &function.name;
    let returns = spell(Type::new(function.returns.unwrap_or("int")));
    let signature = format!("({}) -> {returns}", parameters(function));
    let unchecked: String =
        function.parameters.iter().map(|it| format!("r#{}, ", it.name)).collect();
    let comm = handling_communicator(function);
    let body = match binding {
        Some(Binding { path, .. }) if function.returns.is_some() => format!("{path}({unchecked})"),
        Some(binding) => {
            let Binding { path, widths } = &binding;
            let checked = match widths.split_last() {
                Some((_, widths)) if binding.is_collective() && !name.starts_with('I') => {
                    checked(function, widths) + "crate::coll::Form::Blocking"
                }
                _ => checked(function, widths),
            };
            format!("run(\"MPI_{name}\", {comm}, move || {path}({checked}))")
        }
        // The standard forbids the tool interface to invoke an error handler.
        None if name.starts_with("T_") => "MPI_ERR_UNSUPPORTED_OPERATION".into(),
        None => format!("unsupported(\"MPI_{name}\", {comm})"),
    };
    let head = "#[unsafe(no_mangle)] unsafe extern \"C\" fn";
    format!(
        "#[inline(never)] {head} PMPI_{name}{signature} {{ unsafe {{ {body} }} }}\n\
         {head} MPI_{name}{signature} {{ unsafe {{ PMPI_{name}({unchecked}) }} }}\n"
    )
}

/// The arguments for a binding whose parameters take so many C arguments each.
fn checked(function: &Function, widths: &[usize]) -> String {
    let (name, len) = (&function.name, function.parameters.len());
    assert_eq!(widths.iter().sum::<usize>(), len, "MPI_{name}'s binding needs {len} arguments");
    let mut names = function.parameters.iter().map(|parameter| parameter.name);
    let named = |name: &&str| format!("Arg {{ value: r#{name}, name: {name:?} }}, ");
    let argument = |&width| match names.by_ref().take(width).collect::<Vec<_>>()[..] {
        [name] => format!("check(r#{name}, {name:?})?, "),
        ref all => {
            format!("check(({}), {:?})?, ", String::from_iter(all.iter().map(named)), all[0])
        }
    };
    widths.iter().map(argument).collect()
}

/// An expression for the communicator whose handler gets the function's errors.
fn handling_communicator(function: &Function) -> String {
    let frees = ["Comm_free", "Comm_disconnect"].contains(&function.family());
    let by_value =
        |parameter: &&Parameter| parameter.kind.base == "Comm" && parameter.kind.stars == 0;
    match function.parameters.iter().find(by_value) {
        Some(parameter) => parameter.name.into(),
        None if frees => "comm.as_ref().copied().unwrap_or(MPI_COMM_NULL)".into(),
        None => "MPI_COMM_NULL".into(),
    }
}
