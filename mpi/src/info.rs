//! Info objects: ordered keys with their values. They work before `MPI_Init` too.

use std::ffi::c_char;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::{Mutex, Once};

use indexmap::IndexMap;

use crate::lock;
use crate::prelude::*;

#[derive(Clone, Default)]
pub struct Info(IndexMap<Vec<u8>, Vec<u8>>);

impl Kind for MPI_Info {
    type Object = Mutex<Info>;
    const ERROR: c_int = MPI_ERR_INFO;
}

// A copy of the hints that a call was given. `MPI_INFO_NULL` gives none.
from_arg!([] MPI_Info => Info, |info, _| match info {
    MPI_INFO_NULL => Ok(Info::default()),
    _ => with(info, |info| Ok(info.clone())),
});

impl Info {
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.0.get(key.as_ref()).map(Vec::as_slice)
    }

    pub fn set(&mut self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) {
        self.0.insert(key.into(), value.into());
    }

    /// Makes a handle for the user to free.
    pub fn into_handle(self) -> Result<MPI_Info> {
        handle::insert(Mutex::new(self))
    }

    /// How this process was started. It must be the same before `MPI_Init` and after.
    pub fn of_environment() -> Self {
        let mut words = std::env::args_os().map(OsStringExt::into_vec);
        let mut info = Self::default();
        info.set("command", words.next().unwrap_or_default());
        info.set("argv", words.collect::<Vec<_>>().join(&b' '));
        info.set("arch", std::env::consts::ARCH);
        info.set("host", rustix::system::uname().nodename().to_bytes());
        if let Ok(folder) = std::env::current_dir() {
            info.set("wdir", folder.as_os_str().as_bytes());
        }
        info.0.values_mut().for_each(|value| value.truncate(MPI_MAX_INFO_VAL as usize - 1));
        info.0.retain(|_, value| !value.is_empty());
        info
    }
}

/// Runs `action` on the object behind `info`.
pub fn with<T>(info: MPI_Info, action: impl FnOnce(&mut Info) -> Result<T>) -> Result<T> {
    static ENVIRONMENT: Once = Once::new();
    if info == MPI_INFO_ENV {
        ENVIRONMENT.call_once(|| handle::define(info, Mutex::new(Info::of_environment())));
    }
    let object = handle::get(info).map_err(|error| error.about("info"))?;
    action(&mut lock(&object))
}

pub struct Key<'call>(&'call [u8]);

from_arg!(['call] *const c_char => Key<'call>, |key, name| {
    // SAFETY: The caller's promise is the same.
    let key = unsafe { check::<_, &CStr>(key, name) }?.to_bytes();
    let longest = MPI_MAX_INFO_KEY as usize - 1;
    let valid = (1..=longest).contains(&key.len());
    ensure!(valid, MPI_ERR_INFO_KEY, "a key must have 1 to {longest} characters");
    Ok(Key(key))
});

/// The value of `key`, whose presence is also written to `flag`.
fn look_up(info: MPI_Info, key: Key, flag: Out<c_int>) -> Result<Option<Vec<u8>>> {
    let value = with(info, |info| Ok(info.get(key.0).map(<[u8]>::to_vec)))?;
    flag.set(value.is_some().into());
    Ok(value)
}

pub fn mpi_info_create(info: Out<MPI_Info>) -> Result<()> {
    info.set(Info::default().into_handle()?);
    Ok(())
}

pub fn mpi_info_create_env(_: c_int, _: *mut *mut c_char, info: Out<MPI_Info>) -> Result<()> {
    info.set(Info::of_environment().into_handle()?);
    Ok(())
}

pub fn mpi_info_dup(info: MPI_Info, copy: Out<MPI_Info>) -> Result<()> {
    copy.set(with(info, |info| Ok(info.clone()))?.into_handle()?);
    Ok(())
}

pub fn mpi_info_free(info: Arg<Out<MPI_Info>>) -> Result<()> {
    info.check(|info| handle::remove(info.get()))?;
    info.set(MPI_INFO_NULL);
    Ok(())
}

pub fn mpi_info_set(info: MPI_Info, key: Key, value: &CStr) -> Result<()> {
    let fits = value.count_bytes() <= MPI_MAX_INFO_VAL as usize;
    ensure!(fits, MPI_ERR_INFO_VALUE, "a value can have at most {MPI_MAX_INFO_VAL} characters");
    with(info, |info| {
        info.set(key.0, value.to_bytes());
        Ok(())
    })
}

pub fn mpi_info_delete(info: MPI_Info, key: Key) -> Result<()> {
    let removed = with(info, |info| Ok(info.0.shift_remove(key.0)))?;
    ensure!(removed.is_some(), MPI_ERR_INFO_NOKEY, "`{}` is not set", key.0.escape_ascii());
    Ok(())
}

pub fn mpi_info_get(
    info: MPI_Info,
    key: Key,
    longest: c_int,
    value: TextOut,
    flag: Out<c_int>,
) -> Result<()> {
    ensure!(longest >= 0, MPI_ERR_ARG, "`valuelen` is negative");
    if let Some(text) = look_up(info, key, flag)? {
        // SAFETY: The standard promises room for `valuelen` characters and a terminator.
        unsafe { value.write(text, longest.saturating_add(1)) };
    }
    Ok(())
}

pub fn mpi_info_get_string(
    info: MPI_Info,
    key: Key,
    room: Out<c_int>,
    value: Option<TextOut>,
    flag: Out<c_int>,
) -> Result<()> {
    let usable = room.get() == 0 || (room.get() > 0 && value.is_some());
    ensure!(usable, MPI_ERR_ARG, "`buflen` must be 0, or the size of `value`");
    if let Some(text) = look_up(info, key, flag)? {
        let room = room.replace(text.len() as c_int + 1);
        if let Some(value) = value {
            // SAFETY: The standard promises room for `buflen` bytes.
            unsafe { value.write(text, room) };
        }
    }
    Ok(())
}

pub fn mpi_info_get_valuelen(
    info: MPI_Info,
    key: Key,
    len: Out<c_int>,
    flag: Out<c_int>,
) -> Result<()> {
    if let Some(text) = look_up(info, key, flag)? {
        len.set(text.len() as c_int);
    }
    Ok(())
}

pub fn mpi_info_get_nkeys(info: MPI_Info, count: Out<c_int>) -> Result<()> {
    count.set(with(info, |info| Ok(info.0.len() as c_int))?);
    Ok(())
}

pub fn mpi_info_get_nthkey(info: MPI_Info, n: c_int, key: TextOut) -> Result<()> {
    with(info, |Info(entries)| {
        let len = entries.len();
        let entry = usize::try_from(n).ok().and_then(|n| entries.get_index(n));
        let (text, _) = entry.ok_or_else(|| error!(MPI_ERR_ARG, "no key {n} among {len}"))?;
        // SAFETY: The standard promises this much room.
        unsafe { key.write(text, MPI_MAX_INFO_KEY) };
        Ok(())
    })
}
