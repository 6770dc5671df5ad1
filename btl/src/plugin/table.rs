//! The tables of C functions. Whatever changes their layout, or that of a type they carry, or the
//! JSON they exchange, must also raise [`INTERFACE_VERSION`].

use super::crossing::Crossing;
use crate::{
    Access, Attributes, Btl, Descriptor, Flow, Header, Job, Key, Rank, Refusal, Sent, Sink, Span,
    Sweep, Transfer, Wakeups,
};
use std::ffi::c_void;
use tracing::Level;

/// A plugin is used only if it was built for exactly this version.
pub const INTERFACE_VERSION: u32 = 1;

/// The one symbol that a plugin exports. [`export_plugin!`](crate::export_plugin) fills it in.
///
/// Each function takes the settings as JSON, and calls `reply` once with a `Result` as JSON.
#[repr(C)]
pub struct Entry {
    /// First in every version.
    pub(super) version: u32,
    pub(super) name: extern "C" fn() -> Span,
    /// Sends log lines to `write`, up to a level. Levels are indices into [`LEVELS`].
    pub(super) log: extern "C" fn(level: usize, write: WriteLine),
    pub(super) describe: Question,
    pub(super) check: Question,
    pub(super) devices: Question,
    pub(super) open: unsafe extern "C" fn(
        job: &Job,
        settings: Span,
        adopt: Callback<Opened>,
        reply: Callback<Span>,
    ),
}

pub type Question = unsafe extern "C" fn(settings: Span, reply: Callback<Span>);
pub type WriteLine = unsafe extern "C" fn(level: usize, line: Span);

pub const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

pub fn index_of(level: Level) -> usize {
    LEVELS.partition_point(|&other| other < level)
}

/// A closure that is lent to the other side for one call.
#[repr(C)]
pub struct Callback<'a, T> {
    closure: *mut c_void,
    call: unsafe extern "C" fn(*mut c_void, T),
    borrow: std::marker::PhantomData<&'a mut ()>,
}

impl<'a, T> Callback<'a, T> {
    pub fn new<F: FnMut(T)>(closure: &'a mut F) -> Self {
        unsafe extern "C" fn call<T, F: FnMut(T)>(closure: *mut c_void, value: T) {
            // SAFETY: `new` pairs this function with a pointer to an `F` that stays borrowed.
            unsafe { (*closure.cast::<F>())(value) }
        }
        Self { closure: (&raw mut *closure).cast(), call: call::<T, F>, borrow: <_>::default() }
    }

    pub fn call(&mut self, value: T) {
        // SAFETY: `new` made the two fields for each other, and the closure is still borrowed.
        unsafe { (self.call)(self.closure, value) }
    }
}

/// A module on its way to the host, with the facts that never change.
#[repr(C)]
pub struct Opened {
    pub module: Remote<BtlTable>,
    pub close: unsafe extern "C" fn(*mut c_void),
    pub attributes: Attributes,
    pub wakeups: Wakeups,
    pub address: Span,
}

/// An object on the other side, and the functions that work on it.
#[repr(C)]
pub struct Remote<Table: 'static> {
    pub object: *mut c_void,
    pub table: &'static Table,
}

/// From a trait's methods, makes a table of C functions, a constant that fills it for objects held
/// as `$holder`, and the trait's implementation for `$proxy`, which calls through such a table.
macro_rules! table {
    (
        struct $table:ident for $holder:ty;
        impl $trait:ident for $proxy:ty, through $remote:ident {
            $($([$unsafe:tt])? fn $method:ident($($argument:ident: $type:ty),*) -> $result:ty;)+
        }
        $($local:item)*
    ) => {
        #[repr(C)]
        pub struct $table {
            $($method: unsafe extern "C" fn(
                *mut c_void,
                $(<$type as Crossing>::Plain),*
            ) -> <$result as Crossing>::Plain,)+
        }

        impl $table {
            pub const OWN: &Self = &Self {
                $($method: {
                    unsafe extern "C" fn call(
                        object: *mut c_void,
                        $(mut $argument: <$type as Crossing>::Plain),*
                    ) -> <$result as Crossing>::Plain {
                        // SAFETY: only the proxy below calls this. It passes the object that came
                        // with this table, which it holds by `&mut`, and arguments that it lowered
                        // and keeps until we return. An unsafe method's duties are its caller's.
                        unsafe {
                            (*object.cast::<$holder>()).$method($(<$type>::raise(&mut $argument)),*)
                        }
                        .lower()
                    }
                    call
                },)+
            };
        }

        #[deny(clippy::missing_trait_methods)] // A new method must cross, even if it has a default.
        impl $trait for $proxy {
            $($($unsafe)? fn $method(&mut self, $(mut $argument: $type),*) -> $result {
                let Remote { object, table } = self.$remote;
                // SAFETY: the object came with this table and outlives the proxy. The arguments
                // outlive the call. What the result borrows, the trait ties to `self`.
                unsafe { Crossing::raise(&mut (table.$method)(object, $($argument.lower()),*)) }
            })+
            $($local)*
        }
    };
}

/// A plugin's module, as the host sees it.
pub struct ForeignModule {
    module: Remote<BtlTable>,
    close: unsafe extern "C" fn(*mut c_void),
    attributes: Attributes,
    wakeups: Wakeups,
    address: Vec<u8>,
}

impl ForeignModule {
    /// # Safety
    /// `opened` must be as a plugin's `open` is handing it over.
    pub unsafe fn adopt(opened: Opened) -> Self {
        let Opened { module, close, attributes, wakeups, mut address } = opened;
        // SAFETY: the address is borrowed from the module, which nothing has touched since.
        let address = unsafe { <&[u8]>::raise(&mut address) }.to_vec();
        Self { module, close, attributes, wakeups, address }
    }
}

// SAFETY: it owns its object, which is a `Box<dyn Btl>` and so `Send`.
unsafe impl Send for ForeignModule {}

impl Drop for ForeignModule {
    fn drop(&mut self) {
        // SAFETY: `close` came with the object, which is ours and is not used again.
        unsafe { (self.close)(self.module.object) }
    }
}

table! {
    struct BtlTable for Box<dyn Btl>;
    impl Btl for ForeignModule, through module {
        fn connect(peer: Rank, address: &[u8]) -> bool;
        fn disconnect(peer: Rank) -> ();
        fn send_inline(descriptor: &mut Descriptor, header: &Header, payload: &[u8]) -> Result<Sent, Refusal>;
        fn alloc(descriptor: &Descriptor, len: usize) -> Result<&'static mut [u8], Refusal>;
        fn send(descriptor: &mut Descriptor, header: &Header) -> Result<Sent, Refusal>;
        fn flush() -> bool;
        [unsafe] fn register(memory: Span, access: Access) -> Result<Key, Refusal>;
        fn deregister(key: Key) -> ();
        fn remember(memory: Span) -> ();
        fn forget(memory: Span) -> ();
        fn put(descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal>;
        fn get(descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal>;
        fn poll(sweep: Sweep, sink: &mut dyn Sink) -> bool;
        fn arm() -> bool;
        fn attend(sink: &mut dyn Sink) -> ();
    }

    fn attributes(&self) -> Attributes {
        self.attributes
    }

    fn address(&self) -> &[u8] {
        &self.address
    }

    fn wakeups(&self) -> Wakeups {
        self.wakeups
    }
}

/// The host's sink, as a plugin sees it.
#[repr(C)]
pub struct ForeignSink {
    sink: Remote<SinkTable>,
}

table! {
    struct SinkTable for &mut dyn Sink;
    impl Sink for ForeignSink, through sink {
        fn fragment(peer: Rank, header: &Header, payload: &[u8]) -> Flow;
        fn completed(token: u64, result: Result<(), Refusal>) -> ();
        fn connected(peer: Rank) -> ();
        fn lost(peer: Rank, reason: &str) -> ();
    }

    fn place(&mut self, _peer: Rank, _header: &Header, _len: usize) -> Option<Span> {
        None
    }

    fn placed(&mut self, _peer: Rank) {}
}

impl Crossing for &mut dyn Sink {
    type Plain = ForeignSink;

    fn lower(&mut self) -> ForeignSink {
        ForeignSink { sink: Remote { object: (&raw mut *self).cast(), table: SinkTable::OWN } }
    }

    unsafe fn raise(plain: &mut ForeignSink) -> Self {
        // SAFETY: the caller keeps `plain` alive and otherwise unused for as long as the result.
        unsafe { &mut *std::ptr::from_mut(plain) }
    }
}

#[cfg(all(test, target_pointer_width = "64"))]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_raised_when_a_size_changes() {
        let tables = [size_of::<Entry>(), size_of::<BtlTable>(), size_of::<SinkTable>()];
        let data = [size_of::<Job>(), size_of::<Opened>(), size_of::<Descriptor>()];
        let bytes = [size_of::<Header>(), size_of::<Transfer>()];
        assert_eq!(
            (INTERFACE_VERSION, tables, data, bytes),
            (1, [56, 120, 32], [60, 104, 8], [24, 80])
        );
    }
}
