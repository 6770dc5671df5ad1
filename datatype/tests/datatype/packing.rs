//! Compiled layouts against the plain typemap.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use weft_datatype::{Buffer, Datatype, Predefined};

use crate::model::{Model, Recipe, recipe};

/// Memory around some elements, with a margin in which stray writes show.
struct Memory {
    bytes: Vec<u8>,
    origin: isize,
}

impl Memory {
    fn around(model: &Model, seed: u32) -> Self {
        const MARGIN: isize = 64;
        let (lower, upper) = model.true_bounds();
        let noise = |at: isize| ((at as u32 ^ seed).wrapping_mul(0x9e37_79b1) >> 24) as u8;
        Self {
            bytes: (lower - MARGIN..upper + MARGIN).map(noise).collect(),
            origin: MARGIN - lower,
        }
    }

    fn at(&mut self, displacement: isize) -> &mut u8 {
        &mut self.bytes[(self.origin + displacement) as usize]
    }

    fn buffer(&mut self, count: usize, datatype: &Datatype) -> Buffer {
        // SAFETY: the bytes cover the model's true bounds, and each test uses a buffer before it
        // touches them again.
        unsafe {
            Buffer::typed(self.bytes.as_mut_ptr().wrapping_offset(self.origin), count, datatype)
        }
    }
}

fn fragments(len: usize, cuts: &[Index]) -> Vec<Range<usize>> {
    let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(len + 1)).chain([0, len]).collect();
    cuts.sort();
    cuts.windows(2).rev().map(|pair| pair[0]..pair[1]).collect()
}

fn check_facts(datatype: &Datatype, model: &Model) {
    let (true_lower, true_upper) = model.true_bounds();
    assert_eq!(datatype.size(), model.bytes().len());
    assert_eq!((datatype.lower_bound(), datatype.extent()), model.lower_and_extent());
    assert_eq!(datatype.true_lower_bound(), true_lower);
    assert_eq!(datatype.true_extent(), true_upper - true_lower);
    let mut len = 0;
    for (before, &(_, size)) in model.times(2).values.iter().enumerate().take(200) {
        assert_eq!(datatype.values_in(len), Some(before));
        assert_eq!(datatype.len_of_values(before), Some(len));
        assert!(size == 1 || datatype.values_in(len + 1).is_none());
        len += size;
    }
}

fn check_copies(datatype: &Datatype, count: usize, model: &Model, cuts: &[Index]) {
    let model = model.times(count);
    let mut places = model.bytes();
    let mut source = Memory::around(&model, 1);
    let expected: Vec<u8> = places.iter().map(|&at| *source.at(at)).collect();
    let buffer = source.buffer(count, datatype);
    let mut packed = vec![0; buffer.len()];
    for range in fragments(packed.len(), cuts) {
        buffer.pack(range.start, &mut packed[range]);
    }
    assert_eq!(packed, expected);

    let [mut unpacked, mut copied, mut by_hand] = [(); 3].map(|()| Memory::around(&model, 77));
    for range in fragments(packed.len(), cuts) {
        unpacked.buffer(count, datatype).unpack(range.start, &packed[range]);
    }
    buffer.copy_to(&copied.buffer(count, datatype));
    places.iter().zip(packed).for_each(|(&at, byte)| *by_hand.at(at) = byte);
    assert_eq!(unpacked.bytes, by_hand.bytes);
    assert_eq!(copied.bytes, by_hand.bytes);

    // Transports can send contiguous data in place, so none may be missed.
    let in_one_run = places.windows(2).all(|pair| pair[1] == pair[0] + 1);
    assert_eq!(buffer.as_contiguous().is_some(), in_one_run);
    places.sort();
    let span = datatype.span(count).unwrap();
    assert!(places.first().into_iter().chain(places.last()).all(|at| span.contains(at)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn agrees_with_the_typemap(recipe in recipe(), count in 0..7usize, cuts in vec(any::<Index>(), 0..5)) {
        let (datatype, model) = recipe.build();
        check_facts(&datatype, &model);
        if datatype.size() < 20_000 && datatype.true_extent().max(datatype.extent().abs()) < 50_000 {
            check_copies(&datatype, count, &model, &cuts);
        }
    }
}

#[test]
fn copies_runs_of_every_short_length() {
    let byte = || Box::new(Recipe::Basic(Predefined::Byte));
    for len in 1..=70 {
        let equal = vec![(0, len), (300, len), (100, len)];
        let unequal = vec![(0, len), (100, len + 1)];
        for recipe in [
            Recipe::Vector(20, len, 80, byte()),
            Recipe::Indexed(equal, byte()),
            Recipe::Indexed(unequal, byte()),
        ] {
            let (datatype, model) = recipe.build();
            check_copies(&datatype, 1, &model, &[]);
        }
    }
}

#[test]
fn copies_long_arrays_of_structs() {
    let field = |at, len, basic| (at, len, Recipe::Basic(basic));
    let fields = vec![
        field(0, 1, Predefined::Byte),
        field(8, 2, Predefined::Double),
        field(28, 1, Predefined::Int),
    ];
    let (datatype, model) = Recipe::Structure(fields).build();
    check_copies(&datatype, 1001, &model, &[]);
}

#[test]
#[should_panic(expected = "range outside the buffer")]
fn refuses_a_range_past_the_end() {
    Buffer::EMPTY.unpack(0, &[1]);
}
