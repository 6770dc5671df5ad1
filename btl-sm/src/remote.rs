//! Copying to and from another process's memory.

use rustix::io::Errno;
use rustix::process::Pid;
use weft_btl::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// Copies between `local` and the span of the same length in process `pid`.
///
/// # Safety
/// `local` must be valid for the access. A write must be one that the other process allows.
pub unsafe fn copy(pid: Pid, direction: Direction, local: Span, remote: Span) -> Result<(), Errno> {
    let call = match direction {
        Direction::Read => libc::process_vm_readv,
        Direction::Write => libc::process_vm_writev,
    };
    let mut done = 0;
    while done < local.len {
        let rest = |span: Span| libc::iovec {
            iov_base: span.start().wrapping_add(done).cast(),
            iov_len: local.len - done,
        };
        // SAFETY: the caller vouches for both spans, and the kernel checks that they are mapped.
        match unsafe { call(pid.as_raw_nonzero().get(), &rest(local), 1, &rest(remote), 1, 0) } {
            copied @ 1.. => done += copied as usize,
            _ => {
                return Err(
                    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::FAULT)
                );
            }
        }
    }
    Ok(())
}

/// Whether `pid` has `expected` at `address`, and we may read it.
pub fn holds(pid: Pid, address: u64, expected: &[u8; 16]) -> Result<(), Errno> {
    let mut found = [0; 16];
    let (local, remote) =
        (Span::new(found.as_mut_ptr(), 16), Span { address: address as usize, len: 16 });
    // SAFETY: `found` is ours to write, and the other process is only read.
    unsafe { copy(pid, Direction::Read, local, remote) }?;
    if found == *expected { Ok(()) } else { Err(Errno::SRCH) }
}
