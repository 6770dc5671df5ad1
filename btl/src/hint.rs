//! Telling the compiler which way a hot path goes.

/// The same condition, marked as nearly always true.
///
/// Unmarked, a row of checks is merged into flag arithmetic that takes three times the instructions.
#[inline(always)]
pub fn likely(condition: bool) -> bool {
    if !condition {
        std::hint::cold_path();
    }
    condition
}

/// [`likely`], for use with `?`.
#[inline(always)]
pub fn usually(condition: bool) -> Option<()> {
    likely(condition).then_some(())
}
