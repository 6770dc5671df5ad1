//! Which built-in operators are defined on which types, and what they compute.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};
use std::sync::OnceLock;

use super::Builtin;
use super::kernel::{Kernel, Operator, locate, one_by_one, vectorised};
#[cfg(target_arch = "x86_64")]
use super::x87::LongDouble;
use crate::Predefined;
use crate::predefined::{Class, Number};

macro_rules! operators {
    ($($name:ident [$($bounds:tt)*] |$left:ident, $right:ident| $result:expr;)*) => {$(
        struct $name;

        impl<T: $($bounds)*> Operator<T> for $name {
            #[inline(always)]
            fn apply($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

operators! {
    Sum [Add<Output = T>] |left, right| left + right;
    Product [Mul<Output = T>] |left, right| left * right;
    Min [PartialOrd] |left, right| if left < right { left } else { right };
    Max [PartialOrd] |left, right| if left > right { left } else { right };
    And [BitAnd<Output = T>] |left, right| left & right;
    Or [BitOr<Output = T>] |left, right| left | right;
    Xor [BitXor<Output = T>] |left, right| left ^ right;
    Both [Truth] |left, right| T::from(left.is_true() & right.is_true());
    Either [Truth] |left, right| T::from(left.is_true() | right.is_true());
    JustOne [Truth] |left, right| T::from(left.is_true() ^ right.is_true());
}

trait Truth: From<bool> + PartialEq {
    #[inline(always)]
    fn is_true(&self) -> bool {
        *self != Self::from(false)
    }
}

impl<T: From<bool> + PartialEq> Truth for T {}

trait Real: Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}

impl<T: Copy + PartialOrd + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Real for T {}

struct ComplexSum;

impl<T: Real> Operator<[T; 2]> for ComplexSum {
    #[inline(always)]
    fn apply([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2] {
        [a + c, b + d]
    }
}

struct ComplexProduct;

impl<T: Real> Operator<[T; 2]> for ComplexProduct {
    #[inline(always)]
    fn apply([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2] {
        [a * c - b * d, a * d + b * c]
    }
}

/// The loop for `op` on values of `basic`, if it is defined on them.
#[inline]
pub(super) fn kernel(op: Builtin, basic: Predefined) -> Option<Kernel> {
    const OPS: usize = Builtin::NoOp as usize + 1;
    const TYPES: usize = Predefined::ALL.len();
    // Choosing costs more than a short reduction does, so each choice is made once.
    static CHOSEN: [[OnceLock<Option<Kernel>>; TYPES]; OPS] =
        [const { [const { OnceLock::new() }; TYPES] }; OPS];
    *CHOSEN[op as usize][basic as usize].get_or_init(|| choose(op, basic))
}

fn choose(op: Builtin, basic: Predefined) -> Option<Kernel> {
    use Builtin::{BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor};
    match (basic.class(), op) {
        (Class::Integer(number), _)
        | (Class::Logical(number), LogicalAnd | LogicalOr | LogicalXor) => integer(op, number),
        (Class::Byte, BitAnd | BitOr | BitXor) => integer(op, Number::Unsigned(1)),
        (Class::Real(Number::Float(4)), _) => real::<f32>(op),
        (Class::Real(Number::Float(8)), _) => real::<f64>(op),
        (Class::Complex(Number::Float(4)), _) => complex::<f32>(op),
        (Class::Complex(Number::Float(8)), _) => complex::<f64>(op),
        #[cfg(target_arch = "x86_64")]
        (Class::Real(Number::LongDouble), _) => long_double(op),
        #[cfg(target_arch = "x86_64")]
        (Class::Complex(Number::LongDouble), _) => complex::<LongDouble>(op),
        (Class::Pair(value, index), _) => pair(op, value.number(), index.number()),
        _ => None,
    }
}

fn integer(op: Builtin, number: Number) -> Option<Kernel> {
    // Only order depends on the sign, so the other operators share the unsigned loops.
    macro_rules! of_width {
        ($unsigned:ty, $signed:ty) => {
            match (op, number) {
                (Builtin::Min, Number::Signed(_)) => vectorised::<$signed, Min>(),
                (Builtin::Max, Number::Signed(_)) => vectorised::<$signed, Max>(),
                (Builtin::Min, _) => vectorised::<$unsigned, Min>(),
                (Builtin::Max, _) => vectorised::<$unsigned, Max>(),
                (Builtin::Sum, _) => vectorised::<Wrapping<$unsigned>, Sum>(),
                (Builtin::Product, _) => vectorised::<Wrapping<$unsigned>, Product>(),
                (Builtin::BitAnd, _) => vectorised::<$unsigned, And>(),
                (Builtin::BitOr, _) => vectorised::<$unsigned, Or>(),
                (Builtin::BitXor, _) => vectorised::<$unsigned, Xor>(),
                (Builtin::LogicalAnd, _) => vectorised::<$unsigned, Both>(),
                (Builtin::LogicalOr, _) => vectorised::<$unsigned, Either>(),
                (Builtin::LogicalXor, _) => vectorised::<$unsigned, JustOne>(),
                _ => return None,
            }
        };
    }
    Some(match number.size() {
        1 => of_width!(u8, i8),
        2 => of_width!(u16, i16),
        4 => of_width!(u32, i32),
        8 => of_width!(u64, i64),
        _ => of_width!(u128, i128),
    })
}

fn real<T: Real>(op: Builtin) -> Option<Kernel> {
    match op {
        Builtin::Sum => Some(vectorised::<T, Sum>()),
        Builtin::Product => Some(vectorised::<T, Product>()),
        Builtin::Min => Some(vectorised::<T, Min>()),
        Builtin::Max => Some(vectorised::<T, Max>()),
        _ => None,
    }
}

#[cfg(target_arch = "x86_64")]
fn long_double(op: Builtin) -> Option<Kernel> {
    match op {
        Builtin::Sum => Some(one_by_one::<LongDouble, Sum>),
        Builtin::Product => Some(one_by_one::<LongDouble, Product>),
        Builtin::Min => Some(one_by_one::<LongDouble, Min>),
        Builtin::Max => Some(one_by_one::<LongDouble, Max>),
        _ => None,
    }
}

fn complex<T: Real>(op: Builtin) -> Option<Kernel> {
    match op {
        Builtin::Sum => Some(one_by_one::<[T; 2], ComplexSum>),
        Builtin::Product => Some(one_by_one::<[T; 2], ComplexProduct>),
        _ => None,
    }
}

fn pair(op: Builtin, value: Number, index: Number) -> Option<Kernel> {
    fn of<V: PartialOrd, I: PartialOrd>(op: Builtin) -> Option<Kernel> {
        match op {
            Builtin::MinLoc => Some(locate::<V, I, false>),
            Builtin::MaxLoc => Some(locate::<V, I, true>),
            _ => None,
        }
    }
    use Number::{Float, Signed};
    match (value, index) {
        (Signed(2), Signed(4)) => of::<i16, i32>(op),
        (Signed(4), Signed(4)) => of::<i32, i32>(op),
        (Signed(8), Signed(4)) => of::<i64, i32>(op),
        (Float(4), Signed(4)) => of::<f32, i32>(op),
        (Float(8), Signed(4)) => of::<f64, i32>(op),
        (Float(4), Float(4)) => of::<f32, f32>(op),
        (Float(8), Float(8)) => of::<f64, f64>(op),
        #[cfg(target_arch = "x86_64")]
        (Number::LongDouble, Signed(4)) => of::<LongDouble, i32>(op),
        _ => None,
    }
}
