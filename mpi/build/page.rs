//! Writes the page of the manual that lists which functions work.

use crate::bindings::Bindings;
use crate::table::{Abi, Function};

pub fn render(abi: &Abi, bindings: &Bindings) -> String {
    let works = |function: &&Function| bindings.of(function).is_some();
    let (working, all) = (abi.functions().filter(works).count(), abi.functions().count());
    let mut page = format!(
        "# MPI functions\n\n\
         The library exports all {all} functions of the MPI 5.0 standard ABI, each as `MPI_` and \
         `PMPI_`. {working} of them work.\n\
         The others raise `MPI_ERR_UNSUPPORTED_OPERATION`. Names below leave out `MPI_`, and a \
         `*` adds the large-count (`_c`) form.\n\n\
         This page is generated: `make docs` rewrites it.\n"
    );
    for chapter in &abi.chapters {
        page += &format!("\n## {}\n", chapter.heading);
        let (present, absent): (Vec<_>, Vec<_>) = chapter.items.iter().partition(works);
        for (label, functions) in [("Working", present), ("Unsupported", absent)] {
            if !functions.is_empty() {
                page += &format!("\n**{label}:** {}\n", list(&functions));
            }
        }
    }
    page
}

fn list(functions: &[&Function]) -> String {
    let families = functions.chunk_by(|one, other| one.family() == other.family());
    let name = |forms: &[&Function]| format!("`{}{}`", forms[0].name, "*".repeat(forms.len() - 1));
    families.map(name).collect::<Vec<_>>().join(", ")
}
