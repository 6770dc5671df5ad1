//! Integers and sizes.

use crate::Value;
use std::fmt;

/// A number of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub usize);

impl ByteSize {
    pub const fn kib(count: usize) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: usize) -> Self {
        Self(count << 20)
    }

    pub const fn gib(count: usize) -> Self {
        Self(count << 30)
    }

    #[inline]
    pub const fn bytes(self) -> usize {
        self.0
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0 as u64).fmt(f)
    }
}

impl Value for ByteSize {
    const TYPE: &'static str = "size_t";

    fn parse(text: &str) -> Result<Self, String> {
        let expected = "expected a whole number of bytes, such as 4096, 64k, 8m or 1g";
        integer(text).map(Self).ok_or_else(|| expected.to_owned())
    }

    fn show(&self) -> String {
        self.0.show()
    }

    fn number(&self) -> Option<i128> {
        self.0.number()
    }
}

macro_rules! integers {
    ($($type:ty => $name:literal),+) => {$(
        impl Value for $type {
            const TYPE: &'static str = $name;

            fn parse(text: &str) -> Result<Self, String> {
                integer(text).ok_or_else(|| {
                    format!("expected a whole number from {} to {}", Self::MIN, Self::MAX)
                })
            }

            fn show(&self) -> String {
                self.to_string()
            }

            fn number(&self) -> Option<i128> {
                Some(*self as i128)
            }
        }
    )+};
}

integers! {
    u8 => "unsigned_int", u16 => "unsigned_int", u32 => "unsigned_int", u64 => "uint64_t",
    usize => "size_t", i32 => "int", i64 => "int64_t"
}

/// Reads Open MPI's integers: C's three bases, and suffixes that are always powers of 1024.
fn integer<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let text = text.to_ascii_lowercase();
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(&text)),
    };
    let (radix, body) = match unsigned.strip_prefix("0x") {
        Some(rest) => (16, rest),
        None if unsigned.starts_with('0') => (8, unsigned),
        None => (10, unsigned),
    };
    let suffix = body.trim_start_matches(|c: char| c.is_digit(radix));
    let digits = &body[..body.len() - suffix.len()];
    let shift = match suffix.trim_start() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?) << shift;
    T::try_from(sign * magnitude).ok()
}
