//! Keyvals, and the attributes that users cache on communicators and datatypes.
//!
//! Attributes are kept here by handle, so the objects themselves know nothing of them. No callback
//! runs under the lock.

pub mod on_comm;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::lock;
use crate::prelude::*;

type CopyFn<H> =
    unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
type DeleteFn<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

/// Above every predefined keyval.
const FIRST_KEYVAL: c_int = 4096;

/// A pointer of the user's, which is only ever handed back.
#[derive(Clone, Copy)]
pub struct Opaque(pub *mut c_void);

// SAFETY: It is never dereferenced.
unsafe impl Send for Opaque {}
// SAFETY: It is never dereferenced.
unsafe impl Sync for Opaque {}

struct Keyval {
    number: c_int,
    kind: usize,
    copy: Callback<CopyFn<usize>>,
    delete: Callback<DeleteFn<usize>>,
    extra_state: Opaque,
}

/// It keeps its keyval, which the user may free first.
#[derive(Clone)]
struct Attribute {
    keyval: Arc<Keyval>,
    value: Opaque,
}

struct Registry {
    next_keyval: c_int,
    keyvals: BTreeMap<c_int, Arc<Keyval>>,
    /// By the bits of their object's handle, oldest first.
    attributes: BTreeMap<usize, Vec<Attribute>>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    next_keyval: FIRST_KEYVAL,
    keyvals: BTreeMap::new(),
    attributes: BTreeMap::new(),
});

pub fn create_keyval<H: Handle>(
    copy: Callback<CopyFn<H>>,
    delete: Callback<DeleteFn<H>>,
    keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result<()> {
    let mut registry = lock(&REGISTRY);
    let number = registry.next_keyval;
    ensure!(number < c_int::MAX, MPI_ERR_KEYVAL, "every keyval has been used");
    registry.next_keyval += 1;
    // SAFETY: Every handle type is a transparent `usize`.
    let (copy, delete) = unsafe { (copy.cast(), delete.cast()) };
    let made = Keyval { number, kind: H::kind(), copy, delete, extra_state: Opaque(extra_state) };
    registry.keyvals.insert(number, Arc::new(made));
    keyval.set(number);
    Ok(())
}

pub fn free_keyval<H: Handle>(keyval: Arg<Out<c_int>>) -> Result<()> {
    // Delete callbacks often free their keyval, and so do it once for each attribute.
    let is_this = |attribute: &Attribute| attribute.keyval.number == keyval.get();
    let in_use = || lock(&REGISTRY).attributes.values().flatten().any(is_this);
    if let Err(error) = keyval.check(|number| find_keyval::<H>(number.get()))
        && !in_use()
    {
        return Err(error);
    }
    lock(&REGISTRY).keyvals.remove(&keyval.replace(MPI_KEYVAL_INVALID));
    Ok(())
}

fn find_keyval<H: Handle>(number: c_int) -> Result<Arc<Keyval>> {
    let keyval = lock(&REGISTRY).keyvals.get(&number).cloned();
    keyval.filter(|keyval| keyval.kind == H::kind()).ok_or_else(|| {
        error!(MPI_ERR_KEYVAL, "{number} is not a live keyval made for an {}", H::TYPE_NAME)
    })
}

/// The attribute of `object` under `keyval`, which must be valid even if there is none.
fn find<H: Handle>(object: H, keyval: Arg<c_int>) -> Result<Option<Attribute>> {
    let found = lock(&REGISTRY).attributes.get(&object.bits()).and_then(|attributes| {
        attributes.iter().find(|attribute| attribute.keyval.number == keyval.value).cloned()
    });
    if found.is_none() {
        keyval.check(find_keyval::<H>)?;
    }
    Ok(found)
}

impl Attribute {
    fn attach(self, object: usize) {
        lock(&REGISTRY).attributes.entry(object).or_default().push(self);
    }

    /// Runs the delete callback, and removes the attribute if that succeeds.
    fn delete(&self, object: usize) -> Result<()> {
        let Keyval { number, delete, extra_state, .. } = *self.keyval;
        if let Some(delete) = delete.function() {
            // SAFETY: The user gave this function to be called with these arguments.
            let code = unsafe { delete(object, number, self.value.0, extra_state.0) };
            Error::of_callback(code, "attribute delete")?;
        }
        let attributes = &mut lock(&REGISTRY).attributes;
        let others = attributes.entry(object).or_default();
        others.retain(|other| other.keyval.number != number);
        if others.is_empty() {
            attributes.remove(&object);
        }
        Ok(())
    }

    /// The value that a duplicate of `object` gets, if any.
    fn copied_value(&self, object: usize) -> Result<Option<Opaque>> {
        let Keyval { number, copy, extra_state, .. } = *self.keyval;
        let Some(function) = copy.function() else {
            return Ok(copy.is_dup().then_some(self.value));
        };
        let (mut value, mut keep) = (std::ptr::null_mut::<c_void>(), 0);
        let out = (&raw mut value).cast();
        // SAFETY: The user gave this function to be called with these arguments.
        let code = unsafe { function(object, number, extra_state.0, self.value.0, out, &mut keep) };
        Error::of_callback(code, "attribute copy")?;
        Ok((keep != 0).then_some(Opaque(value)))
    }
}

pub fn set<H: Handle>(object: H, keyval: Arg<c_int>, value: *mut c_void) -> Result<()> {
    let attribute = Attribute { keyval: keyval.check(find_keyval::<H>)?, value: Opaque(value) };
    delete(object, keyval)?;
    attribute.attach(object.bits());
    Ok(())
}

pub fn get<H: Handle>(
    object: H,
    keyval: Arg<c_int>,
    value: Out<*mut c_void>,
    flag: Out<c_int>,
) -> Result<()> {
    let attribute = find(object, keyval)?.inspect(|attribute| value.set(attribute.value.0));
    flag.set(attribute.is_some().into());
    Ok(())
}

pub fn delete<H: Handle>(object: H, keyval: Arg<c_int>) -> Result<()> {
    find(object, keyval)?.map_or(Ok(()), |attribute| attribute.delete(object.bits()))
}

/// Gives a duplicate the attributes that their copy callbacks grant it.
pub fn copy_all<H: Handle>(original: H, duplicate: H) -> Result<()> {
    let attributes = lock(&REGISTRY).attributes.get(&original.bits()).cloned();
    for attribute in attributes.into_iter().flatten() {
        if let Some(value) = attribute.copied_value(original.bits())? {
            Attribute { value, ..attribute }.attach(duplicate.bits());
        }
    }
    Ok(())
}

/// Deletes the attributes of an object that is about to be freed, newest first.
pub fn delete_all<H: Handle>(object: H) -> Result<()> {
    let newest = || lock(&REGISTRY).attributes.get(&object.bits())?.last().cloned();
    while let Some(attribute) = newest() {
        attribute.delete(object.bits())?;
    }
    Ok(())
}
