//! The loops that apply an operator to arrays.

use std::mem::offset_of;

/// Called as `(left, right, out, count)`, to set `out = left op right`.
///
/// # Safety
/// Each pointer is to `count` values, aligned or not. `out` is writable, and overlaps an operand
/// wholly or not at all.
pub(super) type Kernel = unsafe fn(*const u8, *const u8, *mut u8, usize);

/// An operator on values for which every bit pattern is valid.
pub(super) trait Operator<T> {
    fn apply(left: T, right: T) -> T;
}

/// The fastest loop that this processor can run, for an operator that vectorises.
pub(super) fn vectorised<T: Copy, O: Operator<T>>() -> Kernel {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        return in_groups_avx2::<T, O>;
    }
    in_groups::<T, O>
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn in_groups_avx2<T: Copy, O: Operator<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    // SAFETY: the contract of a `Kernel`.
    unsafe { in_groups::<T, O>(left, right, out, count) }
}

/// Reads a whole group before it writes any, so that the compiler can use vectors although `out`
/// may be an operand.
#[inline(always)]
unsafe fn in_groups<T: Copy, O: Operator<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    const GROUP: usize = 16;
    let done = count / GROUP * size_of::<[T; GROUP]>();
    // SAFETY: the whole groups and the rest are the `count` values of a `Kernel`'s contract.
    unsafe {
        one_by_one::<[T; GROUP], Each<O>>(left, right, out, count / GROUP);
        one_by_one::<T, O>(left.add(done), right.add(done), out.add(done), count % GROUP);
    }
}

struct Each<O>(O);

impl<T: Copy, O: Operator<T>, const N: usize> Operator<[T; N]> for Each<O> {
    #[inline(always)]
    fn apply(left: [T; N], mut right: [T; N]) -> [T; N] {
        let mut lane = 0;
        while lane < N {
            right[lane] = O::apply(left[lane], right[lane]);
            lane += 1;
        }
        right
    }
}

#[inline(always)]
pub(super) unsafe fn one_by_one<T, O: Operator<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for index in 0..count {
        // SAFETY: `index` is below the `count` of a `Kernel`'s contract.
        unsafe {
            let value =
                O::apply(left.add(index).read_unaligned(), right.add(index).read_unaligned());
            out.add(index).write_unaligned(value);
        }
    }
}

#[repr(C)]
struct Pair<V, I> {
    value: V,
    index: I,
}

/// Keeps the greatest value if `MAX`, else the least, with the lowest index that has it. It goes
/// field by field, since the padding is not part of the datatype and may not even exist at the end.
pub(super) unsafe fn locate<V: PartialOrd, I: PartialOrd, const MAX: bool>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    for value_at in (0..count).map(|pair| pair * size_of::<Pair<V, I>>()) {
        let index_at = value_at + offset_of!(Pair<V, I>, index);
        // SAFETY: these are the fields of one of the `count` pairs of a `Kernel`'s contract.
        unsafe {
            let [left, right] = [left, right].map(|base| Pair {
                value: base.add(value_at).cast::<V>().read_unaligned(),
                index: base.add(index_at).cast::<I>().read_unaligned(),
            });
            let better = if MAX { left.value > right.value } else { left.value < right.value };
            let earlier = left.value == right.value && left.index < right.index;
            let winner = if better || earlier { left } else { right };
            out.add(value_at).cast::<V>().write_unaligned(winner.value);
            out.add(index_at).cast::<I>().write_unaligned(winner.index);
        }
    }
}
