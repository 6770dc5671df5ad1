//! Error classes, codes and their texts. The library's own codes are all classes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::lock;
use crate::prelude::*;

/// A code that the user added. A class is a code that is its own class.
struct Added {
    class: c_int,
    text: Option<Vec<u8>>,
}

static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

/// The value of the `MPI_LASTUSEDCODE` attribute: the largest class.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

thread_local! {
    /// A class alone says little, so its text ends with this thread's latest error of that class.
    static LATEST: RefCell<(c_int, String)> = const { RefCell::new((MPI_SUCCESS, String::new())) };
}

pub fn note_latest(code: c_int, account: &str) {
    // A thread that is ending has lost its storage, and has no use for the text.
    let _ = LATEST.try_with(|latest| latest.replace((code, account.to_owned())));
}

fn predefined(code: c_int) -> Option<(&'static str, &'static str)> {
    let last = (code == MPI_ERR_LASTCODE).then_some(("MPI_ERR_LASTCODE", "last error code"));
    ERROR_CLASSES.iter().find(|class| class.0 == code).map(|&(_, name, text)| (name, text)).or(last)
}

fn unknown(code: c_int) -> Error {
    error!(MPI_ERR_ARG, "{code} is not an error code")
}

pub fn class_of(code: c_int) -> Result<c_int> {
    let added = || lock(&ADDED).get(&code).map(|added| added.class);
    predefined(code).map(|_| code).or_else(added).ok_or_else(|| unknown(code))
}

pub fn class_name(code: c_int) -> String {
    let name = class_of(code).ok().and_then(predefined);
    name.map_or_else(|| format!("error code {code}"), |(name, _)| name.into())
}

pub fn text_of(code: c_int) -> Result<Vec<u8>> {
    let Some((name, text)) = predefined(code) else {
        let added = lock(&ADDED).get(&code).map(|added| added.text.clone().unwrap_or_default());
        return added.ok_or_else(|| unknown(code));
    };
    Ok(match LATEST.try_with(|latest| latest.borrow().clone()) {
        Ok((latest, account)) if latest == code && code != MPI_SUCCESS => {
            format!("{name}: {text} (most recently in {account})").into()
        }
        _ => format!("{name}: {text}").into(),
    })
}

/// Changes the added codes, and keeps [`LAST_USED`] up to date.
fn edit<T>(change: impl FnOnce(&mut BTreeMap<c_int, Added>) -> Result<T>) -> Result<T> {
    let mut added = lock(&ADDED);
    let result = change(&mut added);
    let last_class = added.iter().rev().find(|(code, added)| **code == added.class);
    LAST_USED.store(last_class.map_or(MPI_ERR_LASTCODE, |(code, _)| *code), Relaxed);
    result
}

/// Adds a code to `class`, or else a class.
fn add(class: Option<c_int>) -> Result<c_int> {
    edit(|added| {
        let code = added.keys().next_back().unwrap_or(&MPI_ERR_LASTCODE) + 1;
        added.insert(code, Added { class: class.unwrap_or(code), text: None });
        Ok(code)
    })
}

fn remove(code: c_int, as_class: bool) -> Result<()> {
    edit(|added| {
        let Added { class, text } = added.get(&code).ok_or_else(|| not_added(code))?;
        ensure!((*class == code) == as_class, MPI_ERR_ARG, "classes and codes have a call each");
        ensure!(text.is_none(), MPI_ERR_ARG, "{code} has a string; remove that first");
        let members = added.values().filter(|added| added.class == code).count();
        ensure!(members <= 1, MPI_ERR_ARG, "the class {code} has codes; remove them first");
        added.remove(&code);
        Ok(())
    })
}

fn set_text(code: c_int, text: Option<Vec<u8>>) -> Result<()> {
    edit(|added| {
        added.get_mut(&code).ok_or_else(|| not_added(code))?.text = text;
        Ok(())
    })
}

fn not_added(code: c_int) -> Error {
    error!(MPI_ERR_ARG, "{code} did not come from MPI_Add_error_class or MPI_Add_error_code")
}

pub fn mpi_error_class(code: Arg<c_int>, class: Out<c_int>) -> Result<()> {
    class.set(code.check(class_of)?);
    Ok(())
}

pub fn mpi_error_string(code: Arg<c_int>, string: TextOut, len: Out<c_int>) -> Result<()> {
    // SAFETY: The standard promises this much room.
    len.set(unsafe { string.write(code.check(text_of)?, MPI_MAX_ERROR_STRING) });
    Ok(())
}

pub fn mpi_add_error_class(class: Out<c_int>) -> Result<()> {
    class.set(add(None)?);
    Ok(())
}

pub fn mpi_add_error_code(class: Arg<c_int>, code: Out<c_int>) -> Result<()> {
    code.set(class.check(|class| {
        let valid = class != MPI_SUCCESS && class_of(class)? == class;
        ensure!(valid, MPI_ERR_ARG, "{class} is not an error class");
        add(Some(class))
    })?);
    Ok(())
}

pub fn mpi_add_error_string(code: Arg<c_int>, string: &CStr) -> Result<()> {
    code.check(|code| set_text(code, Some(string.to_bytes().into())))
}

pub fn mpi_remove_error_string(code: Arg<c_int>) -> Result<()> {
    code.check(|code| set_text(code, None))
}

pub fn mpi_remove_error_code(code: Arg<c_int>) -> Result<()> {
    code.check(|code| remove(code, false))
}

pub fn mpi_remove_error_class(class: Arg<c_int>) -> Result<()> {
    class.check(|class| remove(class, true))
}
