//! A rank's side of PMIx, which fixes a C interface and no wire format, so `libpmix` is loaded.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{ptr, slice};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::exchange::{Connection, Exchange, Identity};
use crate::{Error, MAX_RANKS, Rank, Result};

const SUCCESS: c_int = 0;
const NOT_FOUND: c_int = -46;
const WHOLE_JOB: Rank = u32::MAX - 1;
const SCOPE_GLOBAL: u8 = 3;
const PATIENCE_SECONDS: u32 = 60;

const BOOL: u16 = 1;
const INT: u16 = 6;
const UINT32: u16 = 14;
const BYTES: u16 = 27;

/// `pmix_proc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [u8; 256],
    rank: Rank,
}

/// `pmix_value_t`.
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    bytes: Bytes,
    widest: [u64; 3],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Bytes {
    start: *const u8,
    len: usize,
}

/// `pmix_info_t`.
#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

const _: () = assert!(size_of::<Process>() == 260 && size_of::<Info>() == 552);

struct Api {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get:
        unsafe extern "C" fn(&Process, *const c_char, *const Info, usize, &mut *mut Value) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

struct Client {
    api: Api,
    me: Process,
}

enum Found {
    Number(u32),
    Bytes(Vec<u8>),
}

pub fn connect() -> Result<Connection> {
    let api = Api::load()?;
    let mut me = Process { namespace: [0; 256], rank: 0 };
    // SAFETY: `me` is writable, and the list of options is empty.
    api.check("PMIx_Init", unsafe { (api.init)(&mut me, ptr::null(), 0) })?;
    let client = Client { api, me };
    let size = client.number(WHOLE_JOB, c"pmix.job.size");
    let size = size.filter(|&size| me.rank < size && size <= MAX_RANKS).ok_or(Error::Pmix {
        call: "PMIx_Get",
        reason: "the launcher gave no size for the job".to_owned(),
    })?;
    let identity = Identity {
        rank: me.rank,
        size,
        appnum: client.number(me.rank, c"pmix.appnum").unwrap_or(0),
        universe_size: client.number(WHOLE_JOB, c"pmix.univ.size"),
        ..Identity::default()
    };
    Ok((identity, Box::new(client)))
}

impl Api {
    fn load() -> Result<Self> {
        // SAFETY: libpmix is sound to load at any time; its own plugins need its symbols global.
        // Each field's type is that function's prototype in `pmix.h`, fixed by the soname. The
        // library is never closed, so the pointers stay valid.
        unsafe {
            let library = Library::open(Some("libpmix.so.2"), RTLD_NOW | RTLD_GLOBAL)?;
            let library = std::mem::ManuallyDrop::new(library);
            Ok(Self {
                init: *library.get(b"PMIx_Init")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence")?,
                get: *library.get(b"PMIx_Get")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                abort: *library.get(b"PMIx_Abort")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }

    fn check(&self, call: &'static str, status: c_int) -> Result<()> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: for any status this returns a string that lives as long as the library.
        let reason = unsafe { CStr::from_ptr((self.error_string)(status)) };
        Err(Error::Pmix { call, reason: reason.to_string_lossy().into_owned() })
    }
}

impl Info {
    fn new(name: &str, kind: u16, data: Data) -> Self {
        let mut key = [0; 512];
        key[..name.len()].copy_from_slice(name.as_bytes());
        Self { key, flags: 0, value: Value { kind, data } }
    }
}

impl Client {
    fn fetch(&self, rank: Rank, key: &CStr) -> Result<Option<Found>> {
        // PMIx 5 may have to ask the other host even after a fence, and waits for a missing key.
        let limit = Info::new("pmix.timeout", INT, Data { number: PATIENCE_SECONDS });
        let owner = Process { rank, ..self.me };
        let mut value = ptr::null_mut();
        // SAFETY: the key ends in NUL, and the list of options has the one entry that we claim.
        let status = unsafe { (self.api.get)(&owner, key.as_ptr(), &limit, 1, &mut value) };
        if status == NOT_FOUND {
            return Ok(None);
        }
        self.api.check("PMIx_Get", status)?;
        // SAFETY: on success the library has given us a value of our own.
        Ok(unsafe { consume(value) })
    }

    fn number(&self, rank: Rank, key: &CStr) -> Option<u32> {
        match self.fetch(rank, key) {
            Ok(Some(Found::Number(number))) => Some(number),
            _ => None,
        }
    }
}

/// Copies a value out and frees it.
///
/// # Safety
/// `value` came from a successful `PMIx_Get`, and is not used again.
unsafe fn consume(value: *mut Value) -> Option<Found> {
    // SAFETY: `kind` says which field is set. A byte object has `len` bytes at `start` unless that
    // is null, and both it and the value were allocated with `malloc`.
    unsafe {
        let found = match (*value).kind {
            INT | UINT32 => Some(Found::Number((*value).data.number)),
            BYTES if (*value).data.bytes.start.is_null() => Some(Found::Bytes(Vec::new())),
            BYTES => {
                let Bytes { start, len } = (*value).data.bytes;
                let bytes = slice::from_raw_parts(start, len).to_vec();
                libc::free(start as *mut c_void);
                Some(Found::Bytes(bytes))
            }
            _ => None,
        };
        libc::free(value.cast());
        found
    }
}

fn qualified(key: &str) -> CString {
    CString::new(format!("weft.{key}")).expect("our keys are plain words")
}

impl Exchange for Client {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let bytes = Bytes { start: value.as_ptr(), len: value.len() };
        let (key, value) = (qualified(key), Value { kind: BYTES, data: Data { bytes } });
        // SAFETY: the key ends in NUL, and the library copies the bytes before it returns.
        let status = unsafe { (self.api.put)(SCOPE_GLOBAL, key.as_ptr(), &value) };
        self.api.check("PMIx_Put", status)?;
        // SAFETY: it takes no arguments, and `connect` has initialised the library.
        self.api.check("PMIx_Commit", unsafe { (self.api.commit)() })
    }

    fn fence(&self) -> Result<()> {
        let collect = Info::new("pmix.collect", BOOL, Data { flag: true });
        // SAFETY: no list of processes means all of them, and there is the one option that we claim.
        self.api.check("PMIx_Fence", unsafe { (self.api.fence)(ptr::null(), 0, &collect, 1) })
    }

    fn get(&self, rank: Rank, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(match self.fetch(rank, &qualified(key))? {
            Some(Found::Bytes(bytes)) => Some(bytes),
            _ => None,
        })
    }

    fn finalize(&self) -> Result<()> {
        // SAFETY: the list of options is empty.
        self.api.check("PMIx_Finalize", unsafe { (self.api.finalize)(ptr::null(), 0) })
    }

    fn abort(&self, status: u8) {
        // SAFETY: the message ends in NUL, and no list of processes means all of them.
        unsafe { (self.api.abort)(status.into(), c"aborted".as_ptr(), ptr::null(), 0) };
    }
}
