//! The plugin's side of the boundary.

use super::crossing::Crossing;
use super::table::{
    BtlTable, Callback, Entry, INTERFACE_VERSION, LEVELS, Opened, Remote, WriteLine, index_of,
};
use crate::{Btl, Component, Job, Span, Unusable};
use serde::Serialize;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use weft_mca::{Params, Settings};

impl Entry {
    /// The table that offers `C`.
    pub const fn of<C: Component>() -> Self {
        Self {
            version: INTERFACE_VERSION,
            name: name::<C>,
            log,
            describe: describe::<C>,
            check: check::<C>,
            devices: devices::<C>,
            open: open::<C>,
        }
    }
}

extern "C" fn name<C: Component>() -> Span {
    Span::new(C::NAME.as_ptr(), C::NAME.len())
}

extern "C" fn log(level: usize, write: WriteLine) {
    weft_mca::log_lines(LEVELS[level], move |level, mut line| {
        // SAFETY: `write` wants a lowered `str`, and `line` outlives the call.
        unsafe { write(index_of(level), line.lower()) }
    });
}

unsafe extern "C" fn describe<C: Component>(settings: Span, reply: Callback<Span>) {
    // SAFETY: the host lends `settings` for this call.
    unsafe { answer(settings, reply, |settings| Ok(C::Params::describe(settings))) }
}

unsafe extern "C" fn check<C: Component>(settings: Span, reply: Callback<Span>) {
    // SAFETY: the host lends `settings` for this call.
    unsafe { answer(settings, reply, C::check) }
}

unsafe extern "C" fn devices<C: Component>(settings: Span, reply: Callback<Span>) {
    // SAFETY: the host lends `settings` for this call.
    unsafe { answer(settings, reply, C::devices) }
}

unsafe extern "C" fn open<C: Component>(
    job: &Job,
    settings: Span,
    mut adopt: Callback<Opened>,
    reply: Callback<Span>,
) {
    let open_all = |settings: &Settings| {
        C::open(job, settings)?.into_iter().for_each(|module| adopt.call(give_away(module)));
        Ok(())
    };
    // SAFETY: the host lends `settings` for this call.
    unsafe { answer(settings, reply, open_all) }
}

fn give_away(module: Box<dyn Btl>) -> Opened {
    let module = Box::leak(Box::new(module));
    Opened {
        attributes: module.attributes(),
        wakeups: module.wakeups(),
        address: module.address().lower(),
        module: Remote { object: std::ptr::from_mut(module).cast(), table: BtlTable::OWN },
        close,
    }
}

unsafe extern "C" fn close(module: *mut c_void) {
    // SAFETY: the host hands back, once, the box that `give_away` leaked.
    drop(unsafe { Box::from_raw(module.cast::<Box<dyn Btl>>()) });
}

/// Decodes the settings, does `work`, and replies with its result or its panic.
///
/// # Safety
/// `settings` must be a lowered slice that outlives the call.
unsafe fn answer<T: Serialize>(
    mut settings: Span,
    mut reply: Callback<Span>,
    work: impl FnOnce(&Settings) -> Result<T, Unusable>,
) {
    // SAFETY: the caller's promise.
    let json = unsafe { <&[u8]>::raise(&mut settings) };
    let decode = || serde_json::from_slice(json).expect("one version, so one format");
    let result = catch_unwind(AssertUnwindSafe(|| work(&decode())))
        .unwrap_or_else(|_| Err(Unusable::Absent("the plugin panicked".to_owned())));
    let json = serde_json::to_vec(&result).expect("plain data always serializes");
    reply.call(json.as_slice().lower());
}
