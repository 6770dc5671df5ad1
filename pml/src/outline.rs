//! Keeping slow paths from slowing the fast ones.

/// Runs `slow_path` as a function of its own.
///
/// A large argument is passed by address, which forces it into memory on every path, and copying it
/// there stalls behind any store that missed the cache. A `move` closure takes its own copy instead.
#[inline(never)]
pub fn out_of_line<T>(slow_path: impl FnOnce() -> T) -> T {
    slow_path()
}
