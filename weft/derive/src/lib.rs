//! The derive macro for `weft::Plain`, which the `weft` crate re-exports and documents.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Data, DeriveInput, Error, Meta, parse_macro_input};

/// Makes a `#[repr(C)]` struct of plain fields, with no padding, plain itself.
#[proc_macro_derive(Plain)]
pub fn derive_plain(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    plain(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn plain(input: &DeriveInput) -> syn::Result<TokenStream> {
    let name = &input.ident;
    let refuse = |why| Err(Error::new_spanned(name, format!("`{name}` cannot be `Plain`: {why}")));
    let Data::Struct(data) = &input.data else {
        return refuse("only structs can; send it with `send_value`, through serde");
    };
    if !input.generics.params.is_empty() {
        return refuse("a generic struct cannot be checked for padding");
    }
    if !has_fixed_layout(input) {
        return refuse("add `#[repr(C)]`, so that every program orders its fields alike");
    }
    let fields = data.fields.iter().map(|field| &field.ty);
    let padded = format!(
        "`{name}` cannot be `Plain`: it has padding; reorder its fields, or fill the gaps with more"
    );
    // The assertion proves what `Pod` asks for: every byte belongs to a field that is `Pod`.
    Ok(quote! {
        const _: () = ::core::assert!(
            ::core::mem::size_of::<#name>() == 0 #(+ ::weft::derived::size_of_plain::<#fields>())*,
            #padded,
        );
        unsafe impl ::weft::derived::Zeroable for #name {}
        unsafe impl ::weft::derived::Pod for #name {}
    })
}

fn has_fixed_layout(input: &DeriveInput) -> bool {
    let hints = input.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("repr") => Some(list.tokens.to_token_stream()),
        _ => None,
    });
    hints.flatten().any(|hint| matches!(hint.to_string().as_str(), "C" | "transparent"))
}
