//! C's `long double` on x86-64, for which Rust has no type.

use std::arch::asm;
use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

/// Ten bytes of x87 extended precision, and six of padding.
#[repr(C, align(16))]
#[derive(Clone, Copy)]
pub(super) struct LongDouble([u8; 16]);

/// Runs instructions with `$left` in `st(0)` and `$right` in `st(1)`. They must pop both.
macro_rules! x87 {
    ($left:expr, $right:expr, [$($instruction:literal),*], $($operands:tt)*) => {
        asm!(
            "fld tbyte ptr [{right}]",
            "fld tbyte ptr [{left}]",
            $($instruction,)*
            left = in(reg) $left,
            right = in(reg) $right,
            $($operands)*
            out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
            out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
            options(nostack),
        )
    };
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $instruction:literal,)*) => {$(
        impl $trait for LongDouble {
            type Output = Self;

            fn $method(mut self, right: Self) -> Self {
                // SAFETY: it touches ten bytes of each local, and leaves the x87 stack empty.
                unsafe {
                    x87!(
                        &raw mut self,
                        &raw const right,
                        [$instruction, "fstp tbyte ptr [{left}]", "fstp st(0)"],
                    );
                }
                self
            }
        }
    )*};
}

arithmetic! {
    Add add "fadd st, st(1)",
    Sub sub "fsub st, st(1)",
    Mul mul "fmul st, st(1)",
}

impl PartialOrd for LongDouble {
    fn partial_cmp(&self, right: &Self) -> Option<Ordering> {
        let (above, below, unordered): (u8, u8, u8);
        // SAFETY: it reads ten bytes of each operand, and leaves the x87 stack empty.
        unsafe {
            x87!(
                self,
                right,
                ["fucomip st, st(1)", "fstp st(0)", "seta {above}", "setb {below}", "setp {nan}"],
                above = out(reg_byte) above,
                below = out(reg_byte) below,
                nan = out(reg_byte) unordered,
            );
        }
        (unordered == 0).then(|| above.cmp(&below))
    }
}

impl PartialEq for LongDouble {
    fn eq(&self, right: &Self) -> bool {
        self.partial_cmp(right) == Some(Ordering::Equal)
    }
}
