//! Huge, deep and impossible datatypes.

use weft_datatype::{
    Buffer, Datatype, Distribution, Error, MAX_DEPTH, Order, Predefined, Share, Slice,
};

const INT: Datatype = Datatype::of(Predefined::Int);

/// Packs four bytes from `offset` of one element at the start of `memory`.
fn packed_int(memory: &mut [i32], datatype: &Datatype, offset: usize) -> i32 {
    assert!(datatype.true_lower_bound() == 0);
    assert!(datatype.true_extent() as usize <= size_of_val(memory));
    // SAFETY: the element's true bounds lie within `memory`.
    let buffer = unsafe { Buffer::typed(memory.as_mut_ptr().cast(), 1, datatype) };
    let mut bytes = [0; 4];
    buffer.pack(offset, &mut bytes);
    i32::from_ne_bytes(bytes)
}

#[test]
fn seeks_into_a_petabyte_without_walking_it() {
    let three = INT.indexed([(4, 1), (0, 1), (1, 1)]).unwrap();
    let huge = three.hvector(1 << 24, 1, 0).unwrap().hvector(1 << 24, 1, 0).unwrap();
    assert_eq!(huge.size(), 12 << 48);
    assert_eq!(huge.values_in(huge.size() - 4), Some((3 << 48) - 1));
    assert_eq!(packed_int(&mut [10, 11, 12, 13, 14], &huge, huge.size() - 12), 14);
}

#[test]
fn shares_the_parts_of_a_type_that_doubles_at_each_level() {
    let short = Datatype::of(Predefined::Short);
    let mut datatype = INT;
    for _ in 0..55 {
        let fields = [(0, 1, &datatype), (4, 2, &short), (0, 1, &datatype)];
        datatype = Datatype::structure(fields).unwrap();
    }
    assert_eq!(packed_int(&mut [1, 2], &datatype, datatype.size() / 2 - 2), 2);
}

#[test]
fn refuses_sizes_and_extents_that_overflow() {
    let wide = INT.resized(0, isize::MAX / 2).unwrap();
    for result in [
        INT.contiguous(1 << 61),
        INT.hvector(1 << 32, 1 << 32, 0),
        INT.vector(2, 1, isize::MAX),
        INT.hvector(usize::MAX, 1, isize::MIN),
        INT.hindexed([(isize::MIN, 1), (8, 1)]),
        INT.resized(isize::MAX, 1),
        wide.contiguous(3),
    ] {
        assert_eq!(result.unwrap_err(), Error::TooLarge);
    }
    assert_eq!(INT.packed_len(1 << 61), Err(Error::TooLarge));
}

#[test]
fn nests_to_the_limit_and_no_further() {
    let short = Datatype::of(Predefined::Short);
    let wrap = |inner: &Datatype| Datatype::structure([(0, 1, inner), (4, 2, &short)]);
    let deepest = (0..MAX_DEPTH).try_fold(INT, |inner, _| wrap(&inner)).unwrap();
    assert_eq!(packed_int(&mut [7, 8], &deepest, 0), 7);
    assert_eq!(deepest.values_in(6), Some(2));
    let (packed, mut external) = (vec![0; deepest.size()], vec![1; deepest.size()]);
    deepest.to_external(&packed, &mut external);
    assert_eq!(external, packed);
    assert_eq!(wrap(&deepest).unwrap_err(), Error::TooDeep);
}

#[test]
fn refuses_impossible_arrays() {
    let slice = Slice { size: 4, start: 2, len: 3 };
    let subarray = |slices: &[Slice]| INT.subarray(slices, Order::RowMajor).unwrap_err();
    assert_eq!(subarray(&[]), Error::NoDimensions);
    assert_eq!(subarray(&[slice]), Error::SliceOutside { dimension: 0, slice });

    let share = Share { size: 9, distribution: Distribution::Block(Some(4)), processes: 2 };
    let darray = |processes, rank| INT.darray(processes, rank, &[share], Order::RowMajor);
    assert_eq!(darray(3, 0).unwrap_err(), Error::GridMismatch { processes: 3 });
    assert_eq!(darray(2, 2).unwrap_err(), Error::RankOutsideGrid { rank: 2, processes: 2 });
    std::assert_matches!(darray(2, 0), Err(Error::BlocksTooSmall { block: 4, size: 9, .. }));
}
