//! Operators against plain Rust arithmetic.

use std::fmt::Debug;

use bytemuck::{Pod, cast_slice, pod_read_unaligned};
use weft_datatype::Builtin::*;
use weft_datatype::{Builtin, Datatype, Error, Op, Predefined, Side};

/// Checks `left op right` at odd addresses, into a third array and into each operand, and as
/// either arrives.
fn check<T: Pod + PartialEq + Debug>(op: Op, datatype: Datatype, arrays: [&[T]; 3]) {
    let [left, right, expected] = arrays;
    let reduction = op.bind(&datatype).unwrap();
    let count = size_of_val(left) / datatype.extent() as usize;
    for target in 0..3 {
        let mut memory = [left, right, right].map(|array| [&[0], cast_slice(array), &[9]].concat());
        let bases = memory.each_mut().map(|bytes: &mut Vec<u8>| bytes[1..].as_mut_ptr());
        // SAFETY: each array holds `count` elements.
        unsafe { reduction.combine(bases[0], bases[1], bases[target], count) };
        let bytes = &memory[target][1..=size_of_val(left)];
        let values = bytes.chunks(size_of::<T>()).map(pod_read_unaligned::<T>);
        assert_eq!(values.collect::<Vec<_>>(), expected, "{datatype:?} into array {target}");
        assert_eq!(memory[target].last(), Some(&9));
    }
    for (side, arriving, other) in [(Side::Left, left, right), (Side::Right, right, left)] {
        let mut values = other.to_vec();
        let base = values.as_mut_ptr().cast();
        // SAFETY: the array holds `count` elements, and each byte is unpacked once.
        let Some(inlet) = (unsafe { reduction.inlet(side, base, base, count) }) else { return };
        // Odd fragments in any order split many values.
        for (index, fragment) in cast_slice::<T, u8>(arriving).chunks(37).enumerate().rev() {
            inlet.unpack(37 * index, fragment);
        }
        assert_eq!(values, expected, "{datatype:?} arriving on the {side:?}");
    }
}

/// Checks every pair of samples, which are enough to fill some vectors and leave a rest.
fn check_pairs<T: Pod + PartialEq + Debug>(
    op: Builtin,
    basic: Predefined,
    samples: [T; 7],
    model: fn(T, T) -> T,
) {
    let (left, right): (Vec<T>, Vec<T>) =
        samples.iter().flat_map(|&a| samples.map(|b| (a, b))).unzip();
    let expected: Vec<T> = left.iter().zip(&right).map(|(&a, &b)| model(a, b)).collect();
    check(op.into(), basic.into(), [&left, &right, &expected]);
}

#[test]
fn integers() {
    macro_rules! check_all {
        ($($basic:ident $type:ty),*) => {$({
            let samples = [0, 1, 2, 100, !2, <$type>::MIN, <$type>::MAX];
            let check = |op, model| check_pairs::<$type>(op, Predefined::$basic, samples, model);
            check(Sum, <$type>::wrapping_add);
            check(Product, <$type>::wrapping_mul);
            check(Min, Ord::min);
            check(Max, Ord::max);
            check(BitAnd, |a, b| a & b);
            check(BitOr, |a, b| a | b);
            check(BitXor, |a, b| a ^ b);
            check(LogicalAnd, |a, b| (a != 0 && b != 0).into());
            check(LogicalOr, |a, b| (a != 0 || b != 0).into());
            check(LogicalXor, |a, b| ((a != 0) != (b != 0)).into());
            check(Replace, |a, _| a);
            check(NoOp, |_, b| b);
        })*};
    }
    check_all!(Int8 i8, Uint8 u8, Short i16, Uint16 u16, Int i32, Unsigned u32);
    check_all!(Long i64, Uint64 u64, Integer16 i128);
}

#[test]
fn reals_and_complex_numbers() {
    macro_rules! check_all {
        ($($real:ident $complex:ident $type:ty),*) => {$({
            let samples: [$type; 7] = [0.0, 1.0, -1.5, 0.1, 3e9, -7e-9, 2.25];
            let check = |op, model| check_pairs::<$type>(op, Predefined::$real, samples, model);
            check(Sum, |a, b| a + b);
            check(Product, |a, b| a * b);
            check(Min, <$type>::min);
            check(Max, <$type>::max);
        }
        let (left, right): (&[$type], _) = (&[1.0, 2.0], &[3.0, -4.0]);
        check(Sum.into(), Predefined::$complex.into(), [left, right, &[4.0, -2.0]]);
        check(Product.into(), Predefined::$complex.into(), [left, right, &[11.0, 2.0]]);
        )*};
    }
    check_all!(Float CFloatComplex f32, Double CDoubleComplex f64);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn long_doubles_keep_all_64_bits() {
    fn x87(value: i128) -> u128 {
        let (sign, top) = (u128::from(value < 0) << 15, value.abs().ilog2());
        (sign | (0x3fff + top) as u128) << 64 | value.unsigned_abs() << (63 - top)
    }
    let big = (1 << 60) + 1;
    let (left, right) = ([big, -3].map(x87), [2, 5].map(x87));
    for (op, basic, expected) in [
        (Sum, Predefined::LongDouble, [big + 2, 2]),
        (Product, Predefined::LongDouble, [2 * big, -15]),
        (Min, Predefined::LongDouble, [2, -3]),
        (Max, Predefined::LongDouble, [big, 5]),
        (Product, Predefined::CLongDoubleComplex, [2 * big + 15, 5 * big - 6]),
    ] {
        check(op.into(), basic.into(), [&left, &right, &expected.map(x87)]);
    }
}

#[test]
fn locations_prefer_the_lower_index_and_leave_padding_alone() {
    // Each `MPI_LONG_INT` as four ints: the value's halves, the index, and padding.
    let left = [[5, 0, 1, -1], [5, 0, 9, -1], [4, 0, 0, -1], [6, 0, 8, -1]].repeat(100);
    let right = [[5, 0, 3, -1]; 400];
    let greatest = [[5, 0, 1, -1], [5, 0, 3, -1], [5, 0, 3, -1], [6, 0, 8, -1]].repeat(100);
    let least = [[5, 0, 1, -1], [5, 0, 3, -1], [4, 0, 0, -1], [5, 0, 3, -1]].repeat(100);
    let pair = Datatype::of(Predefined::LongInt);
    check(MaxLoc.into(), pair.clone(), [&left, &right, &greatest]);
    check(MinLoc.into(), pair.contiguous(2).unwrap(), [&left, &right, &least]);
}

#[test]
fn derived_types_are_reduced_around_their_gaps() {
    let int = Datatype::of(Predefined::Int);
    let rows = |factor: i32| (0..1500).map(|i| [factor * i, -1, factor]).collect::<Vec<_>>();
    check(Sum.into(), int.vector(2, 1, 2).unwrap(), [&rows(1), &rows(2), &rows(3)]);
    check(Sum.into(), int.contiguous(2).unwrap(), [&[1, 2], &[3, 4], &[4, 6]]);
}

#[test]
fn a_user_operator_sees_its_operands_in_order() {
    let second_of_two = Datatype::of(Predefined::Uint8).indexed([(1, 1)]).unwrap();
    let append = Op::user(false, |input, inout, count| {
        for at in (0..count).map(|element| 2 * element + 1) {
            // SAFETY: that is the one byte of an element.
            unsafe { *inout.add(at) += *input.add(at) * 10 };
        }
    });
    let datatype = second_of_two.resized(0, 2).unwrap();
    assert!(append.bind(&datatype).is_ok_and(|it| it.is_user_defined() && !it.is_commutative()));
    check::<u8>(append, datatype, [&[0, 1, 0, 2], &[0, 3, 0, 4], &[0, 13, 0, 24]]);
}

#[test]
fn refuses_operators_where_they_mean_nothing() {
    let mixed = Datatype::structure([(0, 1, &Datatype::BYTE), (4, 1, &Predefined::Int.into())]);
    for (op, datatype) in [
        (BitAnd, Predefined::Double.into()),
        (Max, Predefined::CDoubleComplex.into()),
        (Sum, Predefined::CBool.into()),
        (Sum, Predefined::TwoInt.into()),
        (MaxLoc, Predefined::Int.into()),
        (BitOr, mixed.unwrap()),
    ] {
        assert!(matches!(Op::from(op).bind(&datatype), Err(Error::UndefinedOp { .. })));
    }
}
